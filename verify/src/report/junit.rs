//! JUnit XML, with a suite for each class. It has no word for a known gap, which is shown as skipped.

use super::{Status, Summary, count};

impl Summary {
    pub fn junit(&self) -> String {
        let mut xml = String::from(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"ai-sandbox verify\">\n",
        );
        for (class, outcomes) in self.by_class() {
            let (tests, failures) = (outcomes.len(), count(&outcomes, Status::Failed));
            let skipped = count(&outcomes, Status::Skipped) + count(&outcomes, Status::KnownGap);
            xml += &format!(
                "  <testsuite name=\"{class}\" tests=\"{tests}\" failures=\"{failures}\" errors=\"0\" skipped=\"{skipped}\">\n"
            );
            for result in outcomes {
                let (message, text) = (attribute(&result.detail), content(&result.detail));
                let inner = match result.status {
                    Status::Passed => String::new(),
                    Status::Failed => format!("<failure message=\"{message}\">{text}</failure>"),
                    Status::Skipped => format!("<skipped message=\"{message}\"/>"),
                    Status::KnownGap => format!("<skipped message=\"known gap: {message}\"/>"),
                };
                let (name, seconds) = (attribute(&result.id), result.seconds);
                xml += &format!(
                    "    <testcase classname=\"{class}\" name=\"{name}\" time=\"{seconds:.3}\">{inner}</testcase>\n"
                );
            }
            xml += "  </testsuite>\n";
        }
        xml + "</testsuites>"
    }
}

/// An element's text, which keeps its lines.
fn content(text: &str) -> String {
    Vec::from_iter(text.split('\n').map(attribute)).join("\n")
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
    use crate::report::TestResult;

    fn report(faults: &[String]) -> String {
        let outcomes = vec![
            TestResult::of_check("a", faults),
            TestResult::of_check("b", &[]),
        ];
        Summary::new(String::new(), outcomes).junit()
    }

    #[test]
    fn a_failures_text_is_its_message_and_its_content() {
        let xml = report(&["\"/><b>&\u{1b}\nnext".to_owned()]);
        let document = roxmltree::Document::parse(&xml).unwrap();
        let failure = document
            .descendants()
            .find(|node| node.has_tag_name("failure"))
            .unwrap();
        assert_eq!(failure.attribute("message"), Some(r#""/><b>&\u{1b}\nnext"#));
        assert_eq!(failure.text(), Some("\"/><b>&\\u{1b}\nnext"));
    }

    /// The names are those of `junit-10.xsd`, by which Jenkins's xUnit plugin validates a report.
    #[test]
    fn each_element_has_the_attributes_that_the_schema_requires() {
        let xml = report(&["a fault".to_owned()]);
        let document = roxmltree::Document::parse(&xml).unwrap();
        let values = |tag: &str, attribute: &str| -> Vec<_> {
            let elements = document.descendants().filter(|node| node.has_tag_name(tag));
            elements
                .map(|element| element.attribute(attribute))
                .collect()
        };
        assert_eq!(values("testcase", "name"), [Some("a"), Some("b")]);
        assert!(matches!(values("testsuite", "name")[..], [Some(_)]));
        for (attribute, count) in [("tests", "2"), ("failures", "1"), ("errors", "0")] {
            assert_eq!(values("testsuite", attribute), [Some(count)], "{attribute}");
        }
    }
}
