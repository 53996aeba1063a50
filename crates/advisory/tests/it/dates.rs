use appsec_gym_advisory::CalendarDate;

#[test]
fn date_parser_accepts_padded_dates_and_ignores_time() {
    for (text, expected, expected_days) in [
        ("1970-01-01", "1970-01-01", 0),
        (" 2024-02-29T23:59:59.1+02:00", "2024-02-29", 19_782),
        ("2024-02-29 noon", "2024-02-29", 19_782),
        ("9999-12-31", "9999-12-31", 2_932_896),
    ] {
        let date: CalendarDate = text.parse().unwrap();
        assert_eq!((date.to_string().as_str(), date.days_since_1970()), (expected, expected_days));
    }
}

#[test]
fn date_parser_rejects_unpadded_signed_and_out_of_range_dates() {
    for text in [
        "",
        "1969-12-31",
        "2023-02-29",
        "2024-1-02",
        "+2024-1-02",
        "2024-\t1-02",
        "12024-01-02",
        "2024-01-02Z",
    ] {
        assert!(text.parse::<CalendarDate>().is_err(), "accepted `{text}`");
    }
}
