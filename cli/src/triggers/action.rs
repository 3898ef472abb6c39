//! Running a rule's program.

use std::env;
use std::path::Path;
use std::process::Stdio;

use msmq::Failure;
use msmq::triggers::Firing;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use super::template::Template;

const SECRETS: [&str; 3] = ["MSMQ_URL", "MSMQ_PASSWORD", "MSMQ_LDAP_PASSWORD"];
const SHELLS: [&str; 8] = ["sh", "bash", "dash", "zsh", "ksh", "cmd", "powershell", "pwsh"];

pub struct Action {
    program: String,
    arguments: Vec<Template>,
}

impl Action {
    /// Refuses whatever would let a message choose what runs.
    pub fn new(mut words: Vec<Template>) -> Result<Self, &'static str> {
        let program = words.first().ok_or("`run` is empty; give a program and its arguments")?;
        let program = program.literal().ok_or("the program's name cannot come from a message")?;
        if program.trim().is_empty() {
            return Err("the program's name is empty");
        }
        if has_property_in_script(&words) {
            return Err("a message could run commands through this script; pass the property \
                after it, as in [\"sh\", \"-c\", 'echo \"$1\"', \"sh\", \"{label}\"]");
        }
        Ok(Self { program, arguments: words.split_off(1) })
    }

    pub fn name(&self) -> &str {
        &self.program
    }

    pub fn is_found(&self) -> bool {
        let exists = |path: &Path| path.is_file() || path.with_extension("exe").is_file();
        let program = Path::new(&self.program);
        match program.components().count() {
            1 => env::split_paths(&env::var_os("PATH").unwrap_or_default())
                .any(|folder| exists(&folder.join(program))),
            _ => exists(program),
        }
    }

    /// Runs it with the body on stdin. Dropping the future kills it.
    pub fn run(&self, firing: &Firing) -> impl Future<Output = Result<(), Failure>> + use<> {
        let (command, firing) = (self.command(firing), firing.clone());
        let program = format!("{} (rule {})", self.program, firing.rule());
        async move {
            let (mut command, body) = (command?, firing.body()?);
            let child = command.spawn().map_err(|e| format!("could not start {program}: {e}"))?;
            let mut process = Process(child);
            let stdin = process.0.stdin.take();
            let feed = async {
                if let Some(mut stdin) = stdin {
                    let _need_not_be_read = stdin.write_all(body.bytes()).await;
                }
                std::future::pending().await
            };
            let status = tokio::select! {
                status = process.0.wait() => status?,
                never = feed => never,
            };
            if status.success() {
                Ok(())
            } else {
                Err(format!("{program} ended with {status}").into())
            }
        }
    }

    fn command(&self, firing: &Firing) -> Result<Command, msmq::Error> {
        let mut command = Command::new(&self.program);
        for argument in &self.arguments {
            command.arg(argument.render(firing)?);
        }
        SECRETS.iter().for_each(|name| _ = command.env_remove(name));
        command.stdin(Stdio::piped()).kill_on_drop(true);
        // So that it is killed with all that it started, and outlasts our Ctrl-C by the grace period.
        #[cfg(unix)]
        command.process_group(0);
        Ok(command)
    }
}

/// Whether a shell's `-c` is followed by a property.
fn has_property_in_script(words: &[Template]) -> bool {
    let words: Vec<_> = words.iter().map(|word| Some(word.literal()?.to_lowercase())).collect();
    let is_shell = |word: &String| {
        Path::new(word).file_stem().is_some_and(|name| SHELLS.iter().any(|shell| name == *shell))
    };
    let is_dash_c = |word: &String| {
        word == "/c" || word == "-command" || word.starts_with('-') && word.ends_with('c')
    };
    let shell = words.iter().position(|word| word.as_ref().is_some_and(is_shell));
    let mut pairs = words[shell.unwrap_or(words.len())..].windows(2);
    let script = pairs.find(|pair| pair[0].as_ref().is_some_and(is_dash_c));
    script.is_some_and(|pair| pair[1].is_none())
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        // It has an id until it has been waited for, so the group is still ours.
        #[cfg(unix)]
        if let Some(group) = self.0.id().and_then(|id| rustix::process::Pid::from_raw(id as i32)) {
            let _gone = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
        }
    }
}
