//! Finds the name that a mistyped one was meant to be.

/// The candidate nearest to `typed`, if one is near enough to be a slip. Letter case is ignored.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let tolerated = typed.chars().count().div_ceil(3);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(typed.len()) <= 4 * tolerated)
        .map(|candidate| (strsim::osa_distance(&typed, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= tolerated && *distance < typed.chars().count())
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::nearest;

    #[test]
    fn a_slip_finds_its_name_and_a_stranger_finds_none() {
        let names = ["customer", "qty", "price", "x"];
        assert_eq!(nearest("Customer", names), Some("customer"));
        assert_eq!(nearest("pirce", names), Some("price"));
        assert_eq!(nearest("weight", names), None);
        assert_eq!(nearest("y", names), None);
    }
}
