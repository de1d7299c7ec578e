//! A simulated WhatsApp provider for Ritmo's demo and tests.
