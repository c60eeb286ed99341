//! Protobuf JSON, with the `.proto`'s own field names and with default values written out.

use prost::Name;
use prost_reflect::{DynamicMessage, FieldDescriptor, MessageDescriptor, ReflectMessage, SerializeOptions};
use serde::ser::{Error, Serialize, SerializeMap, Serializer};

use super::descriptor;

const OPTIONS: SerializeOptions = SerializeOptions::new().use_proto_field_name(true).skip_default_fields(false);

pub fn to_json<M: Name>(message: &M) -> serde_json::Value {
    serde_json::to_value(Sorted::of(&dynamic(message))).expect("every message has a JSON form")
}

/// Returns indented text, and builds no tree of values, which would take most of the time for a large message.
pub fn to_json_text<M: Name>(message: &M) -> String {
    serde_json::to_string_pretty(&Sorted::of(&dynamic(message))).expect("every message has a JSON form")
}

fn dynamic<M: Name>(message: &M) -> DynamicMessage {
    DynamicMessage::decode(descriptor::<M>(), &message.encode_to_vec()[..]).expect("it was just encoded")
}

/// prost-reflect keeps maps in hash order, and the same answer must always print the same.
struct Sorted<'a> {
    message: &'a DynamicMessage,
    has_maps: bool,
}

impl<'a> Sorted<'a> {
    fn of(message: &'a DynamicMessage) -> Self {
        Self { message, has_maps: has_maps(&message.descriptor()) }
    }
}

fn has_maps(message: &MessageDescriptor) -> bool {
    message.fields().any(|field| field.is_map() || field.kind().as_message().is_some_and(has_maps))
}

fn holds_messages(field: &FieldDescriptor) -> bool {
    !field.is_map() && field.kind().as_message().is_some()
}

impl Serialize for Sorted<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !self.has_maps {
            return self.message.serialize_with_options(serializer, &OPTIONS);
        }
        let mut plain = DynamicMessage::new(self.message.descriptor());
        for (field, value) in self.message.fields().filter(|(field, _)| !holds_messages(field)) {
            plain.set_field(&field, value.clone());
        }
        let mut plain = plain.serialize_with_options(serde_json::value::Serializer, &OPTIONS).map_err(Error::custom)?;
        let mut fields = serializer.serialize_map(None)?;
        for field in self.message.descriptor().fields() {
            let value = self.message.get_field(&field);
            if !holds_messages(&field) {
                let Some(value) = plain.get_mut(field.name()) else { continue };
                value.sort_all_objects();
                fields.serialize_entry(field.name(), value)?;
            } else if let Some(items) = value.as_list() {
                let has_maps = field.kind().as_message().is_some_and(has_maps);
                let items = items.iter().filter_map(|item| Some(Sorted { message: item.as_message()?, has_maps }));
                fields.serialize_entry(field.name(), &Vec::from_iter(items))?;
            } else if self.message.has_field(&field)
                && let Some(inner) = value.as_message()
            {
                fields.serialize_entry(field.name(), &Sorted::of(inner))?;
            }
        }
        fields.end()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::v1;

    #[test]
    fn maps_are_in_the_order_of_their_keys_and_all_else_is_as_protobuf_prints_it() {
        let job =
            v1::Job { options: ('a'..='z').map(|key| (key.into(), String::new())).collect(), ..Default::default() };
        let passes = vec![v1::Pass { job: Some(job), ..Default::default() }, v1::Pass::default()];
        let plan = v1::PlanResponse { passes, ..Default::default() };
        let mut expected = dynamic(&plan).serialize_with_options(serde_json::value::Serializer, &OPTIONS).unwrap();
        expected["passes"][0]["job"]["options"].sort_all_objects();
        assert_eq!(to_json_text(&plan), format!("{expected:#}"));
    }
}
