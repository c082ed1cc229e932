//! The Azure back end against mocks on loopback.
