//! A server's table of association groups (MS-RPCE 3.3.1.5.7).

use std::collections::HashMap;
use std::net::IpAddr;
use std::num::NonZeroU32;

use uuid::Uuid;

use super::BindRejection;

/// Names the connections of one client that share context handles.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct GroupId(pub NonZeroU32);

/// The groups that have a connection.
#[derive(Debug)]
pub struct Groups {
    groups: HashMap<GroupId, Group>,
    limit: usize,
}

#[derive(Debug)]
struct Group {
    client: IpAddr,
    connections: usize,
}

impl Groups {
    /// A table for at most `limit` groups.
    pub fn new(limit: usize) -> Self {
        Self { groups: HashMap::new(), limit }
    }

    /// Adds a connection to the group that it asks for, or to a new one.
    pub fn join(
        &mut self,
        wanted: Option<GroupId>,
        client: IpAddr,
    ) -> Result<GroupId, BindRejection> {
        if let Some(id) = wanted {
            let group = self.groups.get_mut(&id).filter(|group| group.client == client);
            group.ok_or(BindRejection::UNSPECIFIED)?.connections += 1;
            return Ok(id);
        }
        if self.groups.len() >= self.limit {
            return Err(BindRejection::LIMIT_EXCEEDED);
        }
        loop {
            // Random, so that an id from before a restart does not name someone else's group.
            let id = NonZeroU32::new(Uuid::new_v4().as_fields().0).map(GroupId);
            if let Some(id) = id.filter(|id| !self.groups.contains_key(id)) {
                self.groups.insert(id, Group { client, connections: 1 });
                return Ok(id);
            }
        }
    }

    /// Removes a connection, and tells whether it was the last: time for rundown
    /// (MS-RPCE 3.3.3.7.1).
    pub fn leave(&mut self, id: GroupId) -> bool {
        let Some(group) = self.groups.get_mut(&id) else { return false };
        group.connections -= 1;
        group.connections == 0 && self.groups.remove(&id).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_admits_its_own_address_while_it_lasts() {
        let (home, other) = (IpAddr::from([127, 0, 0, 1]), IpAddr::from([127, 0, 0, 2]));
        let mut groups = Groups::new(1);
        let id = groups.join(None, home).unwrap();
        assert_eq!(groups.join(None, home), Err(BindRejection::LIMIT_EXCEEDED));
        assert_eq!(groups.join(Some(id), other), Err(BindRejection::UNSPECIFIED));
        assert_eq!(groups.join(Some(id), home), Ok(id));
        assert_eq!([groups.leave(id), groups.leave(id)], [false, true]);
        assert_eq!(groups.join(Some(id), home), Err(BindRejection::UNSPECIFIED));
    }
}
