//! How Active Directory stores public queues (MS-MQDSSM).

use bytes::BufMut;
use uuid::{Uuid, uuid};

use crate::Sid;

/// The attributes of an `mSMQQueue` object, and of those above it (MS-MQDSSM 2.2.2).
#[allow(missing_docs, reason = "each is the name of one attribute")]
pub mod attribute {
    pub const CLASS: &str = "objectClass";
    pub const NAME: &str = "cn";
    pub const NAME_REST: &str = "mSMQQueueNameExt";
    pub const GUID: &str = "objectGUID";
    pub const LABEL: &str = "mSMQLabelEx";
    pub const TYPE: &str = "mSMQQueueType";
    pub const TRANSACTIONAL: &str = "mSMQTransactional";
    pub const JOURNAL: &str = "mSMQJournal";
    pub const QUOTA: &str = "mSMQQueueQuota";
    pub const JOURNAL_QUOTA: &str = "mSMQQueueJournalQuota";
    pub const CREATED: &str = "whenCreated";
    pub const MODIFIED: &str = "whenChanged";
    pub const SECURITY: &str = "nTSecurityDescriptor";
    pub const DNS_NAME: &str = "dNSHostName";
    pub const SID: &str = "objectSid";
    /// Of the root entry: the domain's distinguished name.
    pub const DOMAIN: &str = "defaultNamingContext";
}

/// LDAP's generalized time as Active Directory writes it, for `strftime`.
pub const TIME_FORMAT: &str = "%Y%m%d%H%M%S.0Z";
/// The longest label, in UTF-16 units (MS-MQMQ 2.3.1, PROPID_Q_LABEL).
pub const LONGEST_LABEL: usize = 124;
/// The control access right msmq-Send (MS-ADTS 5.1.3.2.1).
pub const SEND_RIGHT: Uuid = uuid!("06bd3202-df3e-11d1-9c86-006008764d0e");

/// A queue's name as its `cn` and, if it is too long for that, its `mSMQQueueNameExt`
/// (MS-MQDSSM 3.1.6.1.2.5).
pub fn split_name(name: &str) -> (String, Option<String>) {
    // The backslashes count, and are hashed, though only a distinguished name holds them.
    let escape = |c| "/#><=".contains(c).then_some('\\').into_iter().chain([c]);
    let escaped: String = name.chars().flat_map(escape).collect();
    if escaped.encode_utf16().count() <= 63 {
        return (name.to_owned(), None);
    }
    let mut units = 0;
    let fits = |c: &char| {
        units += c.len_utf16();
        units <= 55
    };
    let head: String = escaped.chars().take_while(fits).collect();
    let rest = escaped[head.len()..].replace('\\', "");
    (format!("{}-{:08x}", head.replace('\\', ""), hash(&escaped)), Some(rest))
}

/// Undoes [`split_name`] (MS-MQDSSM 3.1.6.11.2.1).
pub fn join_name(cn: &str, rest: Option<&str>) -> String {
    let head = rest.and(cn.rsplit_once('-')).map_or(cn, |(head, _hash)| head);
    [head, rest.unwrap_or_default()].concat().replace('\\', "")
}

/// MS-MQDSSM 2.2.5, whose table is that of a CRC with this polynomial.
fn hash(name: &str) -> u32 {
    const POLYNOMIAL: u32 = 0x9b61_9023;
    let lower: String = name.chars().filter_map(|c| c.to_lowercase().next()).collect();
    lower.encode_utf16().flat_map(u16::to_be_bytes).fold(0, |sum, byte| {
        (0..8).fold(sum ^ u32::from(byte), |sum, _| (sum >> 1) ^ ((sum & 1) * POLYNOMIAL))
    })
}

/// Splits a distinguished name into its first value, unescaped, and its parent (RFC 4514 3).
pub fn split_dn(dn: &str) -> Option<(String, &str)> {
    let (_attribute, text) = dn.split_once('=')?;
    let (mut value, mut rest) = (Vec::new(), text.as_bytes());
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    loop {
        let byte;
        (byte, rest) = match rest {
            [] | [b',', ..] => break,
            [b'\\', high, low, tail @ ..] if digit(high).and(digit(low)).is_some() => {
                ((digit(high)? * 16 + digit(low)?) as u8, tail)
            }
            [b'\\', byte, tail @ ..] | [byte, tail @ ..] => (*byte, tail),
        };
        value.push(byte);
    }
    let parent = text.get(text.len() - rest.len() + 1..).unwrap_or_default();
    Some((String::from_utf8(value).ok()?, parent))
}

/// A new queue's security descriptor (MS-DTYP 2.4.6), with the grants of MS-MQDMPR 3.1.7.1.3.1:
/// everyone and its computer may read its properties, and its creator may do anything. As the
/// schema has it, so may the domain's administrators and the system.
///
/// The masks are the directory's (MS-ADTS 5.1.3.2), which enforces them. MSMQ's own mask for
/// reading properties would there let everyone write them.
pub fn security_descriptor(computer_sid: &[u8], anyone_may_send: bool) -> Vec<u8> {
    const READ: u32 = 0x0002_0090;
    // To the directory this only lists children. To MS-MQQB 3.1.5.8.3, as written, it allows sending.
    const WRITE_MESSAGE: u32 = 4;
    const ALL: u32 = 0x000f_01ff;
    const CONTROL_ACCESS: u32 = 0x100;
    const DOMAIN_ADMINS: u32 = 512;
    let known = |text: &str| text.parse::<Sid>().ok();
    let (everyone, computer) = (known("S-1-1-0"), Sid::from_bytes(computer_sid));
    let admins = computer.as_ref().and_then(|computer| {
        known(&format!("{}-{DOMAIN_ADMINS}", computer.to_string().rsplit_once('-')?.0))
    });
    let (creator, system, anonymous) = (known("S-1-3-0"), known("S-1-5-18"), known("S-1-5-7"));
    let mut grants = vec![
        (everyone.clone(), READ),
        (computer, READ),
        (creator, ALL),
        (admins, ALL),
        (system, ALL),
    ];
    if anyone_may_send {
        for mask in [WRITE_MESSAGE, CONTROL_ACCESS] {
            grants.extend([(everyone.clone(), mask), (anonymous.clone(), mask)]);
        }
    }
    grants.retain(|(sid, _)| sid.is_some());

    let mut aces = Vec::new();
    for (sid, mask) in &grants {
        // ACCESS_ALLOWED_OBJECT_ACE or ACCESS_ALLOWED_ACE (MS-DTYP 2.4.4.3, 2.4.4.2)
        let (kind, mut body) = match *mask {
            CONTROL_ACCESS => (5, [&1u32.to_le_bytes()[..], &SEND_RIGHT.to_bytes_le()].concat()),
            _ => (0, Vec::new()),
        };
        body.extend(sid.iter().flat_map(Sid::as_bytes));
        aces.put_slice(&[kind, 0]);
        aces.put_u16_le(4 /* header */ + 4 /* mask */ + body.len() as u16);
        aces.put_u32_le(*mask);
        aces.put_slice(&body);
    }
    // Revision 1, self-relative, with a DACL alone: the directory adds the owner and the group.
    let mut out = vec![1, 0, 0x04, 0x80];
    [0, 0, 0, 20].into_iter().for_each(|offset| out.put_u32_le(offset));
    // ACL_REVISION_DS, size, count, padding (MS-DTYP 2.4.5)
    [4, 8 + aces.len(), grants.len(), 0].into_iter().for_each(|n| out.put_u16_le(n as u16));
    out.extend(aces);
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_take_the_hash_that_the_specifications_table_gives() {
        assert_eq!(split_name(&"a".repeat(63)), ("a".repeat(63), None));
        let expected = (format!("{}-3f309b2f", "a".repeat(55)), Some("a".repeat(9)));
        assert_eq!(split_name(&"a".repeat(64)), expected);
        assert!(split_name(&format!("Orders-É-{}", "x".repeat(70))).0.ends_with("x-95407602"));
    }

    #[test]
    fn names_survive_splitting() {
        for name in ["a-b".into(), "#".repeat(40), "é=/".repeat(41), "😀".repeat(62)] {
            let (cn, rest) = split_name(&name);
            assert!(cn.encode_utf16().count() <= 64);
            assert_eq!(join_name(&cn, rest.as_deref()), name);
        }
    }

    #[test]
    fn distinguished_names_split_at_unescaped_commas() {
        let split = split_dn(r"CN=a\,b\3D\c3\a9\#,CN=msmq,DC=x");
        assert_eq!(split, Some(("a,b=é#".into(), "CN=msmq,DC=x")));
        assert_eq!(split_dn("DC=x"), Some(("x".into(), "")));
        assert_eq!(split_dn(""), None);
    }
}
