//! The directories that each distribution builds into its libpq. The build script reads this too.

use std::ffi::CStr;

pub(crate) struct Directories {
    pub(crate) sockets: &'static str,
    pub(crate) configuration: &'static str,
}

const DEBIAN: Directories = Directories {
    sockets: "/var/run/postgresql",
    configuration: "/etc/postgresql-common",
};
const RED_HAT: Directories = Directories {
    sockets: "/var/run/postgresql",
    configuration: "/etc",
};
const PGDG_RPM: Directories = Directories {
    sockets: "/run/postgresql",
    configuration: "/etc/sysconfig/pgsql",
};
const MOST_OTHERS: Directories = Directories {
    sockets: "/run/postgresql",
    configuration: "/etc/postgresql",
};
const UPSTREAM: Directories = Directories {
    sockets: "/tmp",
    configuration: "/usr/local/pgsql/etc",
};

/// A file that only one family of distributions has, and that family's directories.
const FAMILIES: [(&CStr, &Directories); 8] = [
    // PGDG's RPMs put their libpq ahead of the distribution's with this file.
    (c"/etc/ld.so.conf.d/postgresql-pgdg-libs.conf", &PGDG_RPM),
    (c"/etc/debian_version", &DEBIAN),
    (c"/etc/redhat-release", &RED_HAT),
    // Amazon Linux has only this one.
    (c"/etc/system-release", &RED_HAT),
    // SUSE.
    (c"/etc/products.d", &MOST_OTHERS),
    (c"/etc/arch-release", &MOST_OTHERS),
    (c"/etc/alpine-release", &MOST_OTHERS),
    (c"/etc/NIXOS", &MOST_OTHERS),
];

pub(crate) fn directories(exists: impl Fn(&CStr) -> bool) -> &'static Directories {
    recognize(exists).unwrap_or(&UPSTREAM)
}

pub(crate) fn recognize(exists: impl Fn(&CStr) -> bool) -> Option<&'static Directories> {
    let family = FAMILIES.into_iter().find(|(marker, _)| exists(marker));
    family.map(|(_, directories)| directories)
}
