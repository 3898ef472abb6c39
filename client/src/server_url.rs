//! A server's URL, as people type it.

use percent_encoding::percent_decode_str;
use url::Url;

/// `scheme://[[DOMAIN;]user[:password]@]host[:port][?name=value&…]`, decoded.
pub(crate) struct ServerUrl {
    #[cfg_attr(not(feature = "directory"), allow(dead_code))]
    pub(crate) scheme: &'static str,
    pub(crate) user: String,
    pub(crate) password: String,
    pub(crate) host: String,
    pub(crate) port: Option<u16>,
    /// With their names in lower case.
    pub(crate) parameters: Vec<(String, String)>,
}

impl ServerUrl {
    /// The first of `schemes` may be left out. Errors never quote the URL, which may hold a password.
    pub(crate) fn parse(text: &str, schemes: &[&'static str]) -> Result<Self, String> {
        let wrong = |what: &str| format!("the URL {what}");
        let text = text.trim_matches(|c: char| c.is_whitespace() || "\u{feff}\"'".contains(c));
        let (scheme, rest) = text.split_once("://").unwrap_or((schemes[0], text));
        let Some(scheme) = schemes.iter().find(|known| known.eq_ignore_ascii_case(scheme)) else {
            return Err(wrong(&format!("does not start with {}://", schemes[0])));
        };
        if rest.rsplit_once('@').is_some_and(|(user, _)| user.contains(['/', '?', '#'])) {
            return Err(wrong(
                "has /, ? or # before an @: write them as %2F, %3F and %23 in a password, and @ as %40 in a parameter",
            ));
        }
        let url = Url::parse(&format!("{scheme}://{rest}"))
            .map_err(|error| wrong(&format!("is wrong: {error}")))?;
        if !matches!(url.path(), "" | "/") || url.fragment().is_some() {
            return Err(wrong("names more than a server: give the queue separately"));
        }
        let decoded = |part: &str| {
            let text = percent_decode_str(part).decode_utf8().map(String::from);
            text.map_err(|_| wrong("has percent escapes that are not UTF-8"))
        };
        let host = url.host_str().filter(|host| !host.is_empty());
        let parameters =
            url.query_pairs().map(|(key, value)| (key.to_ascii_lowercase(), value.into()));
        Ok(Self {
            scheme,
            user: decoded(url.username())?.replacen(';', "\\", 1),
            password: decoded(url.password().unwrap_or_default())?,
            host: decoded(host.ok_or_else(|| wrong("has no host"))?)?,
            port: url.port(),
            parameters: parameters.collect(),
        })
    }
}
