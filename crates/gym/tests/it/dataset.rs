use appsec_gym_core::{Error, ResetOptions};
use appsec_gym_registry::evaluation::{AgentConfig, EvaluationPlan, RunOptions, read_dataset};

use crate::create_sums_gym;

fn read_rows(content: &[u8]) -> Result<Vec<ResetOptions>, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    read_dataset(file.path())
}

#[test]
fn rows_override_defaults_and_repeated_rows_are_attempts() {
    let text = "{\"seed\": 9, \"difficulty\": 2}\n{\"max_steps\": 5}\n{\"seed\": 9, \"difficulty\": 2}\n{}\n";
    let dataset = Some(read_rows(text.as_bytes()).unwrap());
    let plan = EvaluationPlan { dataset, difficulties: vec![3], ..EvaluationPlan::new("sums", 100) };
    let directory = tempfile::tempdir().unwrap();
    let options = RunOptions { output_directory: Some(directory.path()), ..RunOptions::default() };
    // The second evaluation resumes a run whose rows have different step limits.
    for _ in 0..2 {
        let agent = AgentConfig::BuiltIn("solver".to_owned());
        let records = create_sums_gym(None).evaluate_agent(&plan, &agent, options).unwrap().records;
        let headers = records.iter().map(|record| (&record.header.options, record.header.attempt));
        let actual: Vec<_> = headers
            .map(|(options, attempt)| (options.seed, options.difficulty, options.max_steps, attempt))
            .collect();
        assert_eq!(actual, [(1, 3, 5, 0), (3, 3, 6, 0), (9, 2, 6, 0), (9, 2, 6, 1)]);
    }
}

#[test]
fn reader_accepts_bom_crlf_blank_lines_and_utf16() {
    let expected = read_rows(b"{\"seed\": 1}\n{\"seed\": 2}").unwrap();
    let text = "\u{feff}{\"seed\": 1}\r\n\r\n{\"seed\": \"2\", \"family\": null}\r\n";
    assert_eq!(read_rows(text.as_bytes()).unwrap(), expected);
    assert_eq!(
        read_rows(&text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap(),
        expected
    );
}

#[test]
fn reader_reports_invalid_row_with_line_number() {
    for (text, expected) in [
        ("{}\n\n{\"sed\": 1}", "line 3: unknown reset option `sed`"),
        ("[{\"seed\": 1}]", "line 1: expected one JSON object per line"),
        ("\n", "has no rows"),
    ] {
        let error = read_rows(text.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
