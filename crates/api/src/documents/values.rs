//! Times and enums, as documents hold them.

use prost_types::Timestamp;
use ritmo_proto::{Cause, JobState, LimitSource, Outcome, Priority};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{ObjectBuilder, RefOr, Schema, Type},
};

/// A time with its zone, as in `2027-03-04T09:00:00-03:00`. Ritmo writes UTC.
#[derive(Debug, Clone, Copy, ToSchema)]
#[schema(as = Time, value_type = String, format = DateTime)]
pub struct Moment(pub Timestamp);

impl Serialize for Moment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Moment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        ritmo_files::time(&String::deserialize(deserializer)?).map(Self).map_err(D::Error::custom)
    }
}

/// Wraps each enum of the gRPC API, so that it is read, written and described by its short words.
macro_rules! words {
    ($($wrapper:ident($name:ident)),*) => {$(
        #[derive(Debug, Clone, Copy)]
        pub struct $wrapper(pub $name);

        impl $wrapper {
            /// Nothing stands for the unspecified value.
            pub fn of(value: $name) -> Option<Self> {
                (value != $name::Unspecified).then_some(Self(value))
            }

            fn all() -> Vec<String> {
                (1..).map_while(|number| $name::try_from(number).ok()).map($name::word).collect()
            }
        }

        impl Serialize for $wrapper {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(&self.0.word())
            }
        }

        impl<'de> Deserialize<'de> for $wrapper {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let word = String::deserialize(deserializer)?;
                let value = $name::from_word(&word).filter(|value| value.word() == word);
                let unknown = || format!("must be one of {}", Self::all().join(", "));
                value.map(Self).ok_or_else(|| D::Error::custom(unknown()))
            }
        }

        impl PartialSchema for $wrapper {
            fn schema() -> RefOr<Schema> {
                ObjectBuilder::new().schema_type(Type::String).enum_values(Some(Self::all())).into()
            }
        }

        impl ToSchema for $wrapper {
            fn name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }
        }
    )*};
}

words!(
    CauseWord(Cause),
    LimitSourceWord(LimitSource),
    OutcomeWord(Outcome),
    PriorityWord(Priority),
    StateWord(JobState)
);
