//! From the what-if flags to the settings to try, with the files that they name read.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf, absolute},
};

use crate::{
    cli::{
        args::{CONFIG_FLAG, HOSTS_FILE, NetworkWhatIfArgs, NodeArgs, ProxyVariable, ViewArg},
        error::{WhatIfError, WhatIfFileError as FileError},
    },
    input,
    model::{
        Secret,
        profile::{CaFile, CandidateConfig, Env, Proxy, ProxySettings, WhatIf},
    },
    net::tls::pem::{parse_anchor, parse_anchors},
    node::{
        host::{own_env, read_bounded},
        puller::check_config,
    },
};

pub fn read(args: &NodeArgs) -> Result<WhatIf, WhatIfError> {
    let (flags, is_caller) = (&args.what_if, args.view == ViewArg::Caller);
    if is_caller && flags.runtime_config.is_some() {
        return Err(WhatIfError::ConfigForCaller);
    }
    let config = flags.runtime_config.as_ref();
    // A client is always told its directories, so for it they are the real settings.
    let lists = args.hosts_dir.iter().filter(|_| !is_caller);
    let directories = lists.flat_map(|list| list.split(':'));
    let directories: Vec<_> = directories
        .map(|directory| named("--hosts-dir", directory.as_ref(), hosts_dir))
        .collect::<Result<_, _>>()?;
    let mut tried = WhatIf {
        hosts_dirs: (!directories.is_empty()).then(|| directories.join(":")),
        config: config.map(|path| named(CONFIG_FLAG, path, candidate)).transpose()?,
        ..read_network(&flags.network)?
    };
    let shell = own_env();
    // As it stands, so that a value which Go misreads is misread here too.
    let value = |name: &str| {
        shell.get(name).or_else(|| shell.get(&name.to_lowercase())).unwrap_or_default()
    };
    for variable in &flags.proxy_env {
        match variable {
            ProxyVariable::Https => tried.https_proxy = Some(value("HTTPS_PROXY").into()),
            ProxyVariable::Http => tried.http_proxy = Some(value("HTTP_PROXY").into()),
            ProxyVariable::Exemptions => tried.no_proxy = Some(no_proxy(value("NO_PROXY"))?),
        }
    }
    Ok(tried)
}

pub fn read_network(flags: &NetworkWhatIfArgs) -> Result<WhatIf, WhatIfError> {
    let ca_files = flags.ca_files.iter().map(|path| named("--ca-file", path, ca_file));
    let proxy = flags.proxy.as_deref().map(|url| proxy(url, &own_env())).transpose()?;
    Ok(WhatIf {
        ca_files: ca_files.collect::<Result<_, _>>()?,
        https_proxy: proxy.clone(),
        http_proxy: proxy,
        no_proxy: flags.no_proxy.as_deref().map(no_proxy).transpose()?,
        ..WhatIf::default()
    })
}

fn named<T>(
    flag: &'static str,
    path: &Path,
    read: impl Fn(&Path) -> Result<T, FileError>,
) -> Result<T, WhatIfError> {
    let read = absolute(path).map_err(FileError::from).and_then(|path| read(&path));
    read.map_err(|source| WhatIfError::File { flag, path: path.into(), source })
}

/// It takes the forms that Go does not, since the question is about the CA. The report says so.
fn ca_file(path: &Path) -> Result<CaFile, FileError> {
    let bytes = File::open(path).and_then(read_bounded)?;
    if let Some(anchor) = parse_anchor(bytes.clone().into(), path) {
        return Ok(CaFile { path: path.into(), anchors: vec![anchor], needs_converting: true });
    }
    let text = input::decode(&bytes).map_err(|_| FileError::NoCertificate)?;
    let lines: Vec<_> = text.lines().map(str::trim).collect();
    let anchors = parse_anchors(lines.join("\n").as_bytes(), path);
    let (read, begun) = (anchors.len(), text.matches("BEGIN CERTIFICATE-").count());
    if begun == 0 {
        Err(FileError::NoCertificate)
    } else if read < begun {
        Err(FileError::DamagedCertificate { read, begun })
    } else {
        let needs_converting = parse_anchors(&bytes, path).len() < read;
        Ok(CaFile { path: path.into(), anchors, needs_converting })
    }
}

fn hosts_dir(path: &Path) -> Result<String, FileError> {
    if !path.metadata()?.is_dir() {
        Err(io::Error::from(io::ErrorKind::NotADirectory).into())
    } else if path.join(HOSTS_FILE).exists() {
        Err(FileError::OneRegistrysDirectory)
    } else {
        Ok(path.components().collect::<PathBuf>().to_string_lossy().into_owned())
    }
}

/// Not decoded as other inputs are: containerd will read these very bytes.
fn candidate(path: &Path) -> Result<CandidateConfig, FileError> {
    let bytes = File::open(path).and_then(read_bounded)?;
    if bytes.contains(&0) {
        return Err(FileError::NotUtf8);
    }
    let text = String::from_utf8_lossy(&bytes);
    check_config(&text).map_err(FileError::NotToml)?;
    Ok(CandidateConfig { path: path.into(), text: text.into() })
}

/// A URL with no login takes the one that `shell` has for the same proxy, so that no password need
/// be on a command line.
fn proxy(url: &str, shell: &Env) -> Result<Secret, WhatIfError> {
    let given = ProxySettings::from_env(&[("HTTPS_PROXY", url)].into_iter().collect());
    if !given.malformed.is_empty() {
        return Err(WhatIfError::ProxyUrl);
    }
    let Some(given) = given.https.filter(|it| it.login.is_none()) else { return Ok(url.into()) };
    let ProxySettings { https, http, .. } = ProxySettings::from_env(shell);
    let has_login =
        |it: &Proxy| (it.kind, &it.host) == (given.kind, &given.host) && it.login.is_some();
    let with_login = https.into_iter().chain(http).find(has_login);
    Ok(with_login.and_then(|it| shell.get(it.variable)).unwrap_or(url).into())
}

/// The list is printed, so a proxy's URL that was given here by mistake must not get through.
fn no_proxy(list: &str) -> Result<String, WhatIfError> {
    if list.contains('@') { Err(WhatIfError::LoginInNoProxy) } else { Ok(list.into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of roots and whether the file needs converting, or the error.
    fn roots_in(bytes: impl AsRef<[u8]>) -> Result<(usize, bool), String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let found = ca_file(file.path()).map_err(|error| error.to_string())?;
        Ok((found.anchors.len(), found.needs_converting))
    }

    #[test]
    fn a_ca_is_read_however_it_was_saved() {
        let cert = rcgen::generate_simple_self_signed(["a.test".to_owned()]).unwrap().cert;
        let pem = cert.pem();
        let utf16 = format!("\u{feff}{pem}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for (bytes, expected) in [
            (pem.clone().into_bytes(), (1, false)),
            (pem.replace('\n', "\r\n").into(), (1, false)),
            (format!("subject=a\n{pem}\n{}", pem.trim()).into(), (2, false)),
            (format!("\u{feff}{pem}{pem}").into(), (2, true)),
            (format!("  {}", pem.replace('\n', "\n  ")).into(), (1, true)),
            (utf16, (1, true)),
            (cert.der().to_vec(), (1, true)),
        ] {
            assert_eq!(roots_in(bytes), Ok(expected));
        }
        for (text, said) in [
            (String::new(), "no certificate"),
            ("\0\u{1}".into(), "no certificate"),
            (format!("{pem}{}", &pem[..100]), "only 1 of its 2"),
        ] {
            assert!(roots_in(text).unwrap_err().contains(said));
        }
    }

    #[test]
    fn the_shells_login_goes_only_to_its_own_proxy() {
        let with_login = "http://u:pw@p.test:3128";
        let shell = [("https_proxy", with_login)].into_iter().collect();
        for (given, expected) in [
            ("p.test:3128", Some(with_login)),
            ("http://p.test:8080", Some("http://p.test:8080")),
            ("http://q.test:3128", Some("http://q.test:3128")),
            ("http://me:x@p.test:3128", Some("http://me:x@p.test:3128")),
            ("", Some("")),
            ("http://u:p w@p.test", None),
        ] {
            assert_eq!(proxy(given, &shell).ok().as_ref().map(Secret::expose), expected);
        }
    }
}
