//! JUnit XML, with a suite for each class. It has no word for a known gap, which is shown as skipped.

use super::{Outcome, Status, Summary, count};

impl Summary {
    pub fn junit(&self) -> String {
        let mut xml = String::from(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"ai-sandbox verify\">\n",
        );
        for (class, outcomes) in self.by_class() {
            let (tests, failures) = (outcomes.len(), count(&outcomes, Status::Failed));
            let skipped = count(&outcomes, Status::Skipped) + count(&outcomes, Status::KnownGap);
            xml += &format!(
                "  <testsuite name=\"{class}\" tests=\"{tests}\" failures=\"{failures}\" skipped=\"{skipped}\">\n"
            );
            for Outcome {
                id,
                status,
                detail,
                seconds,
                ..
            } in outcomes
            {
                let inner = match status {
                    Status::Passed => String::new(),
                    Status::Failed => format!("<failure message=\"{}\"/>", attribute(detail)),
                    Status::Skipped => format!("<skipped message=\"{}\"/>", attribute(detail)),
                    Status::KnownGap => {
                        format!("<skipped message=\"known gap: {}\"/>", attribute(detail))
                    }
                };
                xml += &format!(
                    "    <testcase classname=\"{class}\" name=\"{}\" time=\"{seconds:.3}\">{inner}</testcase>\n",
                    attribute(id)
                );
            }
            xml += "  </testsuite>\n";
        }
        xml + "</testsuites>"
    }
}

/// XML has no way to write most control characters, not even escaped.
fn attribute(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '&' | '<' | '>' => format!("&#{};", u32::from(c)),
        _ if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') => {
            c.escape_default().to_string()
        }
        _ => c.to_string(),
    };
    text.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failures_text_stays_text() {
        let xml = Summary::new(
            String::new(),
            vec![Outcome::of_check("a", &["\"/><b>&\u{1b}".to_owned()])],
        )
        .junit();
        assert!(
            xml.contains(r#"<failure message="&#34;/&#62;&#60;b&#62;&#38;\u{1b}"/>"#)
                && xml.contains(r#"failures="1""#),
            "{xml}"
        );
    }
}
