//! The blob interface.
