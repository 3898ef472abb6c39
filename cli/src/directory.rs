//! `msmq directory`, and the flags that give every command a directory.

use std::path::PathBuf;
use std::time::SystemTime;

use jiff::Timestamp;
use msmq::{
    Directory, DirectoryBuilder, DirectoryError, Error, PublicQueue, Query, QueueSettings, Uuid,
};
use serde::Serialize;

use crate::connect::{self, Connect};
use crate::exit::{Failure, Outcome};
use crate::output::Output;

#[derive(clap::Args)]
pub struct Ldap {
    /// The domain controller, for public queues and names by GUID: ldaps://host[:port]
    #[arg(
        long,
        global = true,
        value_name = "URL",
        env = "MSMQ_LDAP_URL",
        hide_env_values = true,
        display_order = 110
    )]
    ldap_url: Option<String>,
    /// DOMAIN\user or user@domain there. MSMQ_LDAP_PASSWORD gives the password
    #[arg(long, global = true, value_name = "USER", env = "MSMQ_LDAP_USER", display_order = 111)]
    ldap_user: Option<String>,
    /// The authority behind its certificate, PEM or DER, if the system does not trust that
    #[arg(long, global = true, value_name = "FILE", env = "MSMQ_LDAP_CA", display_order = 112)]
    ldap_ca: Option<PathBuf>,
}

impl Ldap {
    pub fn directory(&self) -> Outcome<Option<Directory>> {
        let Some(url) = self.ldap_url.as_deref().filter(|url| !url.trim().is_empty()) else {
            return Ok(None);
        };
        let builder = self.ldap_user.iter().fold(url.parse()?, DirectoryBuilder::user);
        let mut builder = self.ldap_ca.iter().fold(builder, DirectoryBuilder::ca_file);
        if !builder.has_password() {
            match connect::secret("MSMQ_LDAP_PASSWORD")? {
                Some(password) => builder = builder.password(password),
                None if self.ldap_user.is_some() => {
                    return Err(Failure::usage(
                        "--ldap-user takes a password in MSMQ_LDAP_PASSWORD",
                    ));
                }
                None => {}
            }
        }
        Ok(Some(builder.build()?))
    }
}

/// Whether the arguments are at fault.
pub fn is_usage(error: &DirectoryError) -> bool {
    use DirectoryError::{CaFile, Invalid, NotPublic, Url};
    matches!(error, Url(_) | CaFile { .. } | NotPublic(_) | Invalid(_))
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the public queues that meet every condition given
    Find(Find),
    /// Create a public queue. Its computer notices when it next reads the directory
    Create(Create),
    /// Delete a public queue, with its messages
    Delete {
        /// computer\name, or PUBLIC=guid
        path: String,
    },
}

#[derive(clap::Args)]
pub struct Find {
    /// The label, in any case; `*` is no wildcard
    #[arg(long, value_name = "L")]
    label: Option<String>,
    /// How a queue's label compares with L
    #[arg(long, requires = "label", default_value = "eq", ignore_case = true)]
    relation: Relation,
    /// The queue's type
    #[arg(long = "type", value_name = "GUID")]
    type_id: Option<Uuid>,
    /// The computer that has the queue
    #[arg(long, value_name = "NAME")]
    computer: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Relation {
    Eq,
    Ne,
    Lt,
    Gt,
    Le,
    Ge,
}

impl Find {
    fn query(self) -> Query {
        use msmq::Relation::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
        let relation = match self.relation {
            Relation::Eq => Equal,
            Relation::Ne => NotEqual,
            Relation::Lt => Less,
            Relation::Gt => Greater,
            Relation::Le => LessOrEqual,
            Relation::Ge => GreaterOrEqual,
        };
        let query =
            self.label.iter().fold(Query::all(), |query, label| query.label(relation, label));
        let query = self.type_id.iter().fold(query, |query, id| query.type_id(Equal, *id));
        self.computer.iter().fold(query, |query, name| query.computer(Equal, name))
    }
}

#[derive(clap::Args)]
pub struct Create {
    /// computer\name
    path: String,
    /// The label that it is found by
    #[arg(long, value_name = "L")]
    label: Option<String>,
    /// The type of service that it stands for
    #[arg(long = "type", value_name = "GUID")]
    type_id: Option<Uuid>,
    /// Take transactional messages, and no others
    #[arg(long)]
    transactional: bool,
    /// Keep a copy of each received message
    #[arg(long)]
    journal: bool,
    /// The most that it holds
    #[arg(long, value_name = "N")]
    quota_kib: Option<u32>,
    /// Grant Send Message to Everyone and Anonymous Logon, which `msmq send` needs
    #[arg(long)]
    anyone_may_send: bool,
}

impl Create {
    fn settings(&self) -> QueueSettings {
        let mut settings = QueueSettings::new().journal(self.journal).quota_kib(self.quota_kib);
        if self.transactional {
            settings = settings.transactional();
        }
        if self.anyone_may_send {
            settings = settings.anyone_may_send();
        }
        let settings = self.label.iter().fold(settings, QueueSettings::label);
        self.type_id.into_iter().fold(settings, QueueSettings::type_id)
    }
}

#[derive(Serialize)]
struct Line<'a> {
    path: &'a str,
    label: &'a str,
    format_name: String,
    #[serde(rename = "type")]
    type_id: String,
    transactional: bool,
    journal: bool,
    quota_kib: Option<u32>,
    journal_quota_kib: Option<u32>,
    created: Option<Timestamp>,
    modified: Option<Timestamp>,
}

pub async fn run(command: Command, connect: &Connect, out: &mut Output) -> Outcome {
    let client = connect.client()?;
    let missing = || Failure::usage("no directory is named; give --ldap-url, or set MSMQ_LDAP_URL");
    let directory = client.directory().ok_or_else(missing)?;
    // A bare name means a private queue, which is seldom meant here.
    let address = |path: &str| match path.contains(['\\', '=', '/', '@']) {
        true => connect.address(&client, path),
        false => Err(Failure::usage(format_args!(
            r"{path:?} names no computer; write 'computer\name', in quotes"
        ))),
    };
    let queues: Result<_, Error> = match command {
        Command::Find(find) => directory.find(&find.query()).await,
        Command::Create(new) => {
            directory.create(address(&new.path)?, &new.settings()).await.map(|queue| vec![queue])
        }
        Command::Delete { path } => {
            directory.delete(address(&path)?).await.map(|queue| vec![queue])
        }
    };
    print(&queues?, out)
}

fn print(queues: &[PublicQueue], out: &mut Output) -> Outcome {
    let width = queues.iter().map(|queue| queue.path.chars().count()).max().unwrap_or(0);
    let columns = [("PATH", width), ("FORMAT NAME", 43), ("TRANSACTIONAL", 13), ("LABEL", 0)];
    let time = |time: SystemTime| time.try_into().ok();
    for queue in queues {
        let line = Line {
            path: &queue.path,
            label: &queue.label,
            format_name: queue.format_name.to_string(),
            type_id: queue.type_id.to_string(),
            transactional: queue.transactional,
            journal: queue.journal,
            quota_kib: queue.quota_kib,
            journal_quota_kib: queue.journal_quota_kib,
            created: time(queue.created),
            modified: time(queue.modified),
        };
        let kind = if queue.transactional { "yes" } else { "no" };
        let cells = || [line.path, &line.format_name, kind, line.label].map(str::to_owned);
        out.record(&line, columns, cells)?;
    }
    Ok(())
}
