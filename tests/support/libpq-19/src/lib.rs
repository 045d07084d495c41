//! Empty: the tests want only what the dependency builds.
