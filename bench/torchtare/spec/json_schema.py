"""Generates JSON Schemas from the models in `spec.schema`. Editors use them to complete and check YAML files."""

import json

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from torchtare.spec import schema

KINDS: dict[str, type[schema.Section]] = {"suite": schema.Suite, "config": schema.Config}


class _AsTyped(GenerateJsonSchema):
    """Describes a file as people type it, where pydantic would describe the values that are read from it."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        """In a model, None means that the key was left out. It is not a value to write."""
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """A default is left out, since an editor would insert 0.03 where the file needs 3%."""
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def text(kind: str) -> str:
    shape = KINDS[kind].model_json_schema(ref_template="#/definitions/{model}", schema_generator=_AsTyped)
    if "$defs" in shape:  # More editors read draft 7 than pydantic's later draft, and it has another name for these.
        shape["definitions"] = shape.pop("$defs")
    heading = {"$schema": "http://json-schema.org/draft-07/schema#", "title": f"A torchtare {kind}"}
    return json.dumps(heading | {key: part for key, part in shape.items() if key not in heading}, indent=2) + "\n"
