//! Reads Ritmo's message files.
