//! What each country's numbering plan says of a number's length and trunk prefix.
//!
//! Which ranges are in use is not checked: countries open new ones all the time, and a number that
//! is only newer than our tables must still be sent.

/// The countries that share a calling code.
struct NumberingPlan {
    code: &'static str,
    /// What callers at home dial before a national number, such as 0.
    trunk: &'static str,
    /// The digits in its mobile and fixed numbers, after the code.
    lengths: &'static [usize],
}

/// From libphonenumber's tables, by `build.rs`. In the order of their codes.
const PLANS: &[NumberingPlan] = &include!(concat!(env!("OUT_DIR"), "/numbering.rs"));

/// Lengths that a plan has given up, and that WhatsApp still has for accounts from before.
const RETIRED: [(&str, usize); 3] = [("225", 8), ("229", 8), ("237", 8)];

impl NumberingPlan {
    fn fits(&self, national: &str) -> bool {
        let length = national.len();
        // Mexico's mobiles had a 1 after the code until 2019.
        let is_retired = RETIRED.contains(&(self.code, length))
            || (self.code == "52" && length == 11 && national.starts_with('1'));
        let has_trunk = self.trunk.starts_with('0') && national.starts_with(self.trunk);
        !has_trunk && (is_retired || self.lengths.contains(&length))
    }
}

/// Checks digits that begin with a country code, and drops a trunk prefix that follows it.
pub(super) fn check(digits: &str) -> Result<String, String> {
    let with_code_of = |size| {
        let (code, national) = digits.split_at_checked(size)?;
        Some((&PLANS[PLANS.binary_search_by_key(&code, |plan| plan.code).ok()?], national))
    };
    let (plan, national) = (1..=3).find_map(with_code_of).ok_or("begins with no country's code")?;
    let readings = [Some(national), national.strip_prefix(plan.trunk)];
    match readings.into_iter().flatten().find(|national| plan.fits(national)) {
        Some(national) => Ok([plan.code, national].concat()),
        None => {
            let lengths = Vec::from_iter(plan.lengths.iter().map(usize::to_string)).join(" or ");
            Err(format!("is not a number of +{}, which has {lengths} digits after that", plan.code))
        }
    }
}

#[cfg(test)]
mod tests {
    use phonenumber::metadata::DATABASE;

    use super::*;

    #[test]
    fn every_countrys_example_passes_with_or_without_its_trunk_zero() {
        let mut tried = 0;
        for region in DATABASE.iter() {
            let (code, kinds) = (region.country_code(), region.descriptors());
            for national in [kinds.mobile(), kinds.fixed_line()].into_iter().flatten() {
                let Some(national) = national.example() else { continue };
                let plain = format!("{code}{national}");
                assert_eq!(check(&plain).as_ref(), Ok(&plain));
                if region.national_prefix() == Some("0") {
                    assert_eq!(check(&format!("{code}0{national}")), Ok(plain));
                }
                tried += 1;
            }
        }
        assert!(tried > 400, "{tried}");
    }
}
