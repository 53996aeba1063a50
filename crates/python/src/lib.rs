//! `appsec_gym._native`. The public interface, with its documentation, is the package in `python/`.

mod batch;
mod driver;
mod error;
mod evaluation;
mod gym;
mod json;
mod remote;
mod runs;
mod session;
mod step;
mod thread_pool;

use pyo3::prelude::*;

/// Batches free memory across threads, which is slow with the system allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule(name = "_native")]
mod native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::batch::PyBatch;
    #[pymodule_export]
    use crate::evaluation::{PyShardCollector, read_dataset_rows, run_evaluation, run_shard};
    #[pymodule_export]
    use crate::gym::{
        PyGym, list_common_options, list_environment_options, list_model_settings, list_settings,
    };
    #[pymodule_export]
    use crate::runs::{build_report, compare_runs, read_trajectories, save_run};
    #[pymodule_export]
    use crate::session::PySession;
    #[pymodule_export]
    use crate::step::PyStep;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const MAX_DIFFICULTY: u8 = appsec_gym_core::MAX_DIFFICULTY;

    #[pymodule_init]
    fn init_module(_module: &Bound<'_, PyModule>) -> PyResult<()> {
        appsec_gym_cli::init_logging();
        Ok(())
    }

    #[pyfunction]
    fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| appsec_gym_cli::run(arguments))
    }
}
