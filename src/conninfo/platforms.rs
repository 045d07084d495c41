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
const SUSE_OR_ARCH: Directories = Directories {
    sockets: "/run/postgresql",
    configuration: "/etc/postgresql",
};
const UPSTREAM: Directories = Directories {
    sockets: "/tmp",
    configuration: "/usr/local/pgsql/etc",
};

/// A file that only one family of distributions has, and that family's directories.
const FAMILIES: [(&CStr, &Directories); 5] = [
    (c"/etc/debian_version", &DEBIAN),
    (c"/etc/redhat-release", &RED_HAT),
    // Amazon Linux has only this one.
    (c"/etc/system-release", &RED_HAT),
    (c"/etc/products.d", &SUSE_OR_ARCH),
    (c"/etc/arch-release", &SUSE_OR_ARCH),
];

pub(crate) fn directories(exists: impl Fn(&CStr) -> bool) -> &'static Directories {
    let family = FAMILIES.into_iter().find(|(marker, _)| exists(marker));
    family.map_or(&UPSTREAM, |(_, directories)| directories)
}
