//! The sections of a hand-off: their titles, and how a written one is taken apart again.

pub const GOAL: &str = "Goal, in the user's first words";
pub const CORRECTIONS: &str = "The user's corrections";
pub const OTHER_REQUESTS: &str = "Other things that the user said";
pub const LATEST: &str = "The user's latest message";
pub const DECISIONS: &str = "Decisions";
pub const STATE: &str = "State of the work";
pub const FAILURES: &str = "What failed";
pub const JOBS: &str = "Open jobs of piecework";
pub const NEXT: &str = "Next step";
pub const LAST_WORDS: &str = "Its last words";
const HEADING: &str = "\n\n## ";

/// The body's own headings go a level down, so that they are not taken for ours.
pub fn section(title: &str, body: &str) -> String {
    format!("{HEADING}{title}\n{}", body.replace("\n## ", "\n### "))
}

/// The opening, and each section with its heading.
fn split(handoff: &str) -> Vec<&str> {
    let mut starts = vec![0];
    starts.extend(handoff.match_indices(HEADING).map(|(start, _)| start));
    starts.push(handoff.len());
    starts.windows(2).map(|ends| &handoff[ends[0]..ends[1]]).collect()
}

pub fn body<'a>(handoff: &'a str, title: &str) -> Option<&'a str> {
    split(handoff).into_iter().find_map(|part| part.strip_prefix(&section(title, "")))
}

/// In at most `room` UTF-16 units. The longest sections give way, since a cut at the end would lose the next step.
pub fn fit(handoff: &str, mut room: usize) -> String {
    let mut sections: Vec<_> = split(handoff).into_iter().map(str::to_owned).collect();
    let mut shortest_first: Vec<_> = sections.iter_mut().collect();
    shortest_first.sort_by_key(|section| units(section));
    let count = shortest_first.len();
    for (done, section) in shortest_first.into_iter().enumerate() {
        let share = room / (count - done);
        if units(section) > share {
            *section = cut(section, share);
        }
        room -= units(section);
    }
    sections.concat()
}

fn units(text: &str) -> usize {
    text.encode_utf16().count()
}

fn cut(text: &str, room: usize) -> String {
    let mut size = 0;
    let start = text.chars().take_while(|c| {
        size += c.len_utf16();
        size < room
    });
    start.chain((room > 0).then_some('…')).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::mangled;

    proptest! {
        #![proptest_config(crate::fuzz::seeded())]

        #[test]
        fn a_goal_comes_back_whole_and_the_next_step_outlasts_a_cut(
            goal in mangled(&["Build it 😀\n\n## Rules\n- 函数 only\n\n## Next step\nTests"]), room in 0..400usize,
        ) {
            let handoff = format!("# Hand-off{}{}", section(GOAL, goal.trim()), section(NEXT, "Round it"));
            prop_assert_eq!(body(&handoff, GOAL).unwrap(), goal.trim().replace("\n## ", "\n### "));
            prop_assert_eq!(&fit(&handoff, usize::MAX), &handoff);
            let fitted = fit(&handoff, room);
            prop_assert!(units(&fitted) <= room && (room < 100 || fitted.ends_with("## Next step\nRound it")));
        }
    }
}
