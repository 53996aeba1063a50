use appsec_gym_audit::cost_model::database::{MAX_ROWS, QueryKind};
use appsec_gym_audit::cost_model::matcher::{
    FieldInput, MAX_MATCH_STEPS, RegexEngine, VALIDATED_FIELDS, ValidatedField,
};

fn count_steps(field: &ValidatedField, pattern: &'static str, length: u32) -> u32 {
    let outcome =
        field.match_input(pattern, RegexEngine::Backtracking, FieldInput::NearMiss(length)).unwrap();
    assert!(!outcome.is_match, "{pattern}");
    outcome.step_count
}

#[test]
fn every_pattern_matches_its_sample_in_few_steps() {
    for field in &VALIDATED_FIELDS {
        for pattern in [field.safe, field.nested, field.overlapping, field.polynomial] {
            let outcome = field.match_input(pattern, RegexEngine::Backtracking, FieldInput::Sample).unwrap();
            assert!(outcome.is_match && outcome.step_count < 200, "{pattern}: {outcome:?}");
        }
    }
}

#[test]
fn unsafe_pattern_steps_grow_exponentially_up_to_limit() {
    for field in &VALIDATED_FIELDS {
        for pattern in [field.nested, field.overlapping] {
            for length in 6..13 {
                let (shorter, longer) =
                    (count_steps(field, pattern, length), count_steps(field, pattern, length + 1));
                assert!(2 * longer > 3 * shorter, "{pattern} at {length}: {shorter}, {longer}");
            }
            assert_eq!(count_steps(field, pattern, 30), MAX_MATCH_STEPS, "{pattern}");
        }
    }
}

#[test]
fn polynomial_pattern_is_cubic_and_safe_pattern_is_linear() {
    for field in &VALIDATED_FIELDS {
        let compute_growth =
            |pattern| f64::from(count_steps(field, pattern, 60)) / f64::from(count_steps(field, pattern, 30));
        assert!((6.5..8.5).contains(&compute_growth(field.polynomial)), "{}", field.polynomial);
        assert!((1.8..2.1).contains(&compute_growth(field.safe)), "{}", field.safe);
    }
}

#[test]
fn linear_engine_bounds_steps_and_agrees_with_backtracking() {
    for field in &VALIDATED_FIELDS {
        for pattern in [field.safe, field.nested, field.overlapping, field.polynomial] {
            let match_linear = |text| field.match_input(pattern, RegexEngine::Linear, text).unwrap();
            let [small, medium, large] =
                [50, 100, 200].map(|length| match_linear(FieldInput::NearMiss(length)).step_count);
            assert_eq!(large - medium, 2 * (medium - small), "{pattern}");
            // At 4 microseconds per step, this cannot double the fastest route's 25 ms, even with jitter.
            assert!(large < 4000, "{pattern}: {large}");
            for text in [field.sample, "", "a", "1", "a-", "1--2", "a,,b", "a b", "a.b@c", "é"]
                .map(FieldInput::Literal)
            {
                assert_eq!(
                    match_linear(text).is_match,
                    field.match_input(pattern, RegexEngine::Backtracking, text).unwrap().is_match
                );
            }
        }
    }
}

#[test]
fn scan_cost_is_linear_and_indexed_search_cost_is_constant() {
    let count_steps =
        |query: QueryKind| [100, 200, 400].map(|rows| query.measure_cost(rows, 0).unwrap().vm_steps);
    for query in [QueryKind::UnindexedSearch, QueryKind::WildcardSearch, QueryKind::LowerCasedSearch] {
        let [small, medium, large] = count_steps(query);
        assert!(
            medium - small >= 300 && large - medium == 2 * (medium - small),
            "{query:?}: {small}, {medium}, {large}"
        );
        assert_eq!(query.measure_cost(400, 0).unwrap().row_count, 1);
    }
    let [small, medium, large] = count_steps(QueryKind::IndexedSearch);
    assert_eq!([medium, large], [small, small]);
}

#[test]
fn per_row_query_count_is_linear_and_join_count_is_one() {
    let count_queries =
        |query: QueryKind| [10, 20, 40].map(|limit| query.measure_cost(100, limit).unwrap().query_count);
    assert_eq!(count_queries(QueryKind::PerRowPage), [11, 21, 41]);
    assert_eq!(count_queries(QueryKind::TwicePerRowPage), [21, 41, 81]);
    assert_eq!(count_queries(QueryKind::JoinedPage), [1, 1, 1]);
}

#[test]
fn page_cost_depends_on_returned_rows_only() {
    let count_steps =
        |stored_rows, limit| QueryKind::JoinedPage.measure_cost(stored_rows, limit).unwrap().vm_steps;
    assert_eq!(count_steps(100, 50), count_steps(MAX_ROWS, 50));
    assert_eq!(
        count_steps(1000, 600) - count_steps(1000, 400),
        2 * (count_steps(1000, 200) - count_steps(1000, 100))
    );
}

#[test]
fn query_cost_is_independent_of_database_history() {
    let queries = [
        QueryKind::Insert,
        QueryKind::Update,
        QueryKind::ById,
        QueryKind::PerRowPage,
        QueryKind::UnindexedSearch,
    ];
    let list_cases = || [0, 300, 1, 2, 40].into_iter().flat_map(|rows| queries.map(|query| (query, rows)));
    for (query, rows) in list_cases().chain(list_cases().rev()) {
        let expected_cost = std::thread::spawn(move || query.measure_cost(rows, 25)).join().unwrap();
        assert_eq!(
            query.measure_cost(rows, 25).unwrap(),
            expected_cost.clone().unwrap(),
            "{query:?} on {rows}"
        );
        assert_eq!(query.get_cost(rows, 25).unwrap(), expected_cost.unwrap());
    }
}
