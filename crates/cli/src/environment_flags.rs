//! One flag for each reset option that an environment declares.

use appsec_gym_core::EnvironmentOptions;
use appsec_gym_registry::list_declared_options;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

#[derive(Default)]
pub struct EnvironmentFlags(pub EnvironmentOptions);

impl Args for EnvironmentFlags {
    fn augment_args(command: Command) -> Command {
        command.args(list_declared_options().map(|option| {
            Arg::new(option.name)
                .long(option.name.replace('_', "-"))
                .value_name(option.name.to_ascii_uppercase())
                .help(format!(
                    "{}; `list` shows the values [default: drawn from the seed]",
                    option.description
                ))
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for EnvironmentFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self::default();
        flags.update_from_arg_matches(matches)?;
        Ok(flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for option in list_declared_options() {
            if let Some(value) = matches.get_one::<String>(option.name) {
                self.0.insert(option.name, Some(value.clone()));
            }
        }
        Ok(())
    }
}
