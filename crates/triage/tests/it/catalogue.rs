use itertools::Itertools;

/// Returns the columns of each row of the built-in catalogue.
pub fn iter_catalogue_rows() -> impl Iterator<Item = Vec<&'static str>> {
    let lines = include_str!("../../data/catalogue.txt").lines().filter(|line| !line.starts_with('#'));
    lines.map(|line| line.split('|').collect())
}

#[test]
fn catalogue_has_120_unique_advisories_and_60_products() {
    let products = iter_catalogue_rows()
        .flat_map(|row| row[6].split("; "))
        .map(|entry| entry.split(['(', '[']).next().unwrap());
    assert!(iter_catalogue_rows().map(|row| row[0]).all_unique());
    assert!(iter_catalogue_rows().count() >= 120 && products.unique().count() >= 60);
}
