//! The wrappers, over a store that fails on cue.
