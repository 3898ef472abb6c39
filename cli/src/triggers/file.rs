//! The triggers file, read and checked whole.

use std::collections::HashSet;
use std::fmt::Display;
use std::num::{NonZeroU32, NonZeroUsize};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use msmq::triggers::{Comparison, Condition};
use msmq::{Address, Computer, Suffix};
use serde::Deserialize;
use toml::Spanned;

use super::action::Action;
use super::template::Template;
use crate::exit::{Code, Failure, Outcome};
use crate::input;

const LIMIT_MIB: usize = 4;
const BACKSLASH: &str = "in double quotes a backslash starts an escape; put a Windows path in \
    single quotes, as in 'private$\\orders', or double each backslash";

pub struct File {
    pub state_file: Option<PathBuf>,
    pub grace: Duration,
    pub triggers: Vec<TriggerEntry>,
    pub rules: Vec<CheckedRule>,
}

pub struct CheckedRule {
    pub name: String,
    pub conditions: Vec<Condition>,
    pub action: Action,
}

type Text = Spanned<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    state_file: Option<Text>,
    grace: Option<Time>,
    #[serde(default)]
    trigger: Vec<TriggerEntry>,
    #[serde(default)]
    rule: Vec<RuleEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TriggerEntry {
    pub name: Text,
    pub queue: Text,
    #[serde(default)]
    pub mode: Mode,
    #[serde(default)]
    pub serialize: bool,
    pub rules: Spanned<Vec<Text>>,
    pub concurrency: Option<NonZeroUsize>,
    pub timeout: Option<Time>,
    pub attempts: Option<NonZeroU32>,
    pub backoff: Option<Time>,
    on_failure: Option<Spanned<Ending>>,
    pub subqueue: Option<Text>,
    pub error_queue: Option<Text>,
}

#[derive(Deserialize, Default, Clone, Copy, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Peek,
    Receive,
}

#[derive(Deserialize, Clone, Copy, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Ending {
    Park,
    Suspend,
    Leave,
    Stop,
}

impl TriggerEntry {
    pub fn on_failure(&self) -> Ending {
        let default = if self.mode == Mode::Peek { Ending::Leave } else { Ending::Park };
        self.on_failure.as_ref().map_or(default, |ending| *ending.get_ref())
    }
}

#[derive(Deserialize, Clone, Copy)]
#[serde(try_from = "String")]
pub struct Time(pub Duration);

impl TryFrom<String> for Time {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        input::duration(&text).map(Self)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleEntry {
    name: Text,
    #[serde(default)]
    when: When,
    run: Spanned<Vec<Text>>,
}

#[derive(Deserialize, Default)]
#[serde(deny_unknown_fields, default)]
struct When {
    label_contains: Texts,
    label_does_not_contain: Texts,
    body_contains: Texts,
    body_does_not_contain: Texts,
    priority_equals: Option<Priority>,
    priority_not_equals: Option<Priority>,
    priority_greater_than: Option<Priority>,
    priority_less_than: Option<Priority>,
    application_tag_equals: Option<u32>,
    application_tag_not_equals: Option<u32>,
    application_tag_greater_than: Option<u32>,
    application_tag_less_than: Option<u32>,
    source_machine_is: Option<Guid>,
    source_machine_is_not: Option<Guid>,
}

#[derive(Deserialize, Default)]
#[serde(untagged, expecting = "expected a text in quotes, or a list of them")]
enum Texts {
    One(String),
    Many(Vec<String>),
    #[default]
    #[serde(skip)]
    None,
}

#[derive(Deserialize)]
#[serde(try_from = "i64")]
struct Priority(u8);

impl TryFrom<i64> for Priority {
    type Error = &'static str;

    fn try_from(number: i64) -> Result<Self, Self::Error> {
        u8::try_from(number).ok().filter(|n| *n <= 7).map(Self).ok_or("a priority is from 0 to 7")
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Guid(msmq::Uuid);

impl TryFrom<String> for Guid {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let wanted =
            "a source machine is a GUID: the part of its messages' ids before the backslash";
        text.trim().parse().map(Self).map_err(|_| wanted)
    }
}

impl When {
    fn conditions(self) -> Vec<Condition> {
        use Comparison::{Equal, GreaterThan, LessThan, NotEqual};
        let mut all = Vec::new();
        let mut texts = |texts, condition: fn(String) -> Condition| match texts {
            Texts::One(text) => all.push(condition(text)),
            Texts::Many(texts) => all.extend(texts.into_iter().map(condition)),
            Texts::None => {}
        };
        texts(self.label_contains, Condition::LabelContains);
        texts(self.label_does_not_contain, Condition::LabelDoesNotContain);
        texts(self.body_contains, Condition::BodyContains);
        texts(self.body_does_not_contain, Condition::BodyDoesNotContain);
        for (how, priority, tag) in [
            (Equal, self.priority_equals, self.application_tag_equals),
            (NotEqual, self.priority_not_equals, self.application_tag_not_equals),
            (GreaterThan, self.priority_greater_than, self.application_tag_greater_than),
            (LessThan, self.priority_less_than, self.application_tag_less_than),
        ] {
            all.extend(priority.map(|priority| Condition::Priority(how, priority.0)));
            all.extend(tag.map(|tag| Condition::ApplicationTag(how, tag)));
        }
        all.extend(self.source_machine_is.map(|guid| Condition::SourceMachineIs(guid.0)));
        all.extend(self.source_machine_is_not.map(|guid| Condition::SourceMachineIsNot(guid.0)));
        all
    }
}

impl File {
    pub fn read(path: &Path) -> Outcome<Self> {
        let bytes = input::read(path, LIMIT_MIB, Code::Usage)?;
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        let source = Source { path, text: &text };
        if let Some(at) = text.find(['\0', '\u{fffd}']).filter(|_| malformed || text.contains('\0'))
        {
            return Err(source.mistake(at..at, "the text is not UTF-8; save the file as that"));
        }
        let document: Document = toml::from_str(&text).map_err(|error| source.syntax(&error))?;

        let (mut rules, mut rule_names, mut trigger_names) =
            (Vec::new(), HashSet::new(), HashSet::new());
        for rule in document.rule {
            source.name("rule", &rule.name, &mut rule_names)?;
            let action = source.action(&rule.run)?;
            let (name, conditions) = (rule.name.into_inner(), rule.when.conditions());
            rules.push(CheckedRule { name, conditions, action });
        }
        for trigger in &document.trigger {
            source.name("trigger", &trigger.name, &mut trigger_names)?;
            source.trigger(trigger, &rule_names)?;
        }
        if document.trigger.is_empty() {
            return Err(source.mistake(0..0, "there is no [[trigger]]"));
        }
        let beside = |name: &Text| source.path(name).map(|name| path.with_file_name("").join(name));
        Ok(Self {
            state_file: document.state_file.as_ref().map(beside).transpose()?,
            grace: document.grace.map_or(Duration::from_secs(10), |grace| grace.0),
            triggers: document.trigger,
            rules,
        })
    }
}

/// The file's text, to say where in it a mistake is.
struct Source<'a> {
    path: &'a Path,
    text: &'a str,
}

impl Source<'_> {
    fn line_index(&self, span: &Range<usize>) -> usize {
        self.text.bytes().take(span.start).filter(|byte| *byte == b'\n').count()
    }

    fn mistake(&self, span: Range<usize>, what: impl Display) -> Failure {
        let line = self.line_index(&span) + 1;
        Failure::usage(what).at(format_args!("{}, line {line}", self.path.display()))
    }

    fn syntax(&self, error: &toml::de::Error) -> Failure {
        let (span, message) = (error.span().unwrap_or_default(), error.message());
        let line = self.text.lines().nth(self.line_index(&span)).unwrap_or_default();
        let in_quotes = line.split_once('"').is_some_and(|(_, rest)| rest.contains('\\'));
        let about_escapes =
            ["escape", "unicode", "basic string"].iter().any(|w| message.contains(w));
        match () {
            () if in_quotes && about_escapes => self.mistake(span, BACKSLASH),
            () if line.contains(['“', '”', '‘', '’']) => {
                self.mistake(span, format_args!("{message}; write straight quotes, not curly ones"))
            }
            () => self.mistake(span, message),
        }
    }

    /// A path or a queue. `"C:\temp\new"` is good TOML, for a text with a tab and a line break.
    fn path<'t>(&self, text: &'t Text) -> Outcome<&'t str> {
        match text.get_ref().trim_matches(' ') {
            path if path.contains(char::is_control) && self.spelling(text).starts_with('"') => {
                Err(self.mistake(text.span(), BACKSLASH))
            }
            path => Ok(path),
        }
    }

    fn spelling(&self, text: &Text) -> &str {
        self.text.get(text.span()).unwrap_or_default()
    }

    fn name(&self, kind: &str, name: &Text, taken: &mut HashSet<String>) -> Outcome {
        let text = name.get_ref();
        match !text.is_empty() && taken.insert(text.clone()) {
            true => Ok(()),
            false => Err(self
                .mistake(name.span(), format_args!("the {kind} {text:?} needs a name of its own"))),
        }
    }

    fn action(&self, run: &Spanned<Vec<Text>>) -> Outcome<Action> {
        let word = |(index, word): (usize, &Text)| {
            let spelling = self.spelling(word).trim_start_matches('"');
            let is_path = spelling.starts_with(r"\\")
                || spelling.starts_with(r".\")
                || spelling.get(1..3) == Some(r":\")
                || spelling.contains(r"$\");
            if index == 0 || is_path {
                self.path(word)?;
            }
            Template::parse(word.get_ref()).map_err(|what| self.mistake(word.span(), what))
        };
        let words = run.get_ref().iter().enumerate().map(word).collect::<Outcome<_>>()?;
        Action::new(words).map_err(|what| self.mistake(run.span(), what))
    }

    fn queue(&self, text: &Text) -> Outcome<Address> {
        let address = Address::parse_on(self.path(text)?, &Computer::new("server"));
        let address = address.and_then(|address| address.check_supported().map(|()| address));
        address.map_err(|error| self.mistake(text.span(), error))
    }

    fn trigger(&self, trigger: &TriggerEntry, rules: &HashSet<String>) -> Outcome {
        let queue = self.queue(&trigger.queue)?;
        if trigger.rules.get_ref().is_empty() {
            return Err(self.mistake(trigger.rules.span(), "`rules` is empty; name at least one"));
        }
        if let Some(rule) = trigger.rules.get_ref().iter().find(|r| !rules.contains(r.get_ref())) {
            let what = format_args!("there is no [[rule]] named {:?}", rule.get_ref());
            return Err(self.mistake(rule.span(), what));
        }
        if trigger.timeout.is_some_and(|timeout| timeout.0.is_zero()) {
            return Err(
                self.mistake(trigger.name.span(), "no action could run with a timeout of 0")
            );
        }
        let ending = trigger.on_failure();
        if let Some(named) = &trigger.on_failure
            && trigger.mode == Mode::Peek
            && matches!(ending, Ending::Park | Ending::Suspend)
        {
            return Err(self.mistake(named.span(), "moving a message takes mode = \"receive\""));
        }
        let places: Vec<_> = trigger.subqueue.iter().chain(&trigger.error_queue).collect();
        if let Some(place) = places.get(usize::from(ending == Ending::Park)) {
            let what = "give one of `subqueue` and `error_queue`, and only with mode = \"receive\" \
                and on_failure = \"park\"";
            return Err(self.mistake(place.span(), what));
        }
        if let Some(subqueue) = &trigger.subqueue {
            let parked = queue.with_suffix(Some(Suffix::Subqueue(subqueue.get_ref().clone())));
            parked.map_err(|error| self.mistake(subqueue.span(), error))?;
        }
        if let Some(text) = &trigger.error_queue
            && let errors = self.queue(text)?
            && (errors == queue || errors.is_read_only())
        {
            return Err(self.mistake(text.span(), "an error queue is another, ordinary queue"));
        }
        Ok(())
    }
}
