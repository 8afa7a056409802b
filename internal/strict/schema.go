package strict

import (
	"encoding"
	"reflect"
)

// Schema is the part of JSON Schema that describes what this package accepts.
type Schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Items       *Schema            `json:"items,omitempty"`
	Properties  map[string]*Schema `json:"properties,omitempty"`
	Patterns    map[string]*Schema `json:"patternProperties,omitempty"`
	Required    []string           `json:"required,omitempty"`
	// Others is false, or the *Schema of a map's values.
	Others any `json:"additionalProperties,omitempty"`
}

// SchemaOf describes a type. A field's tags add to it: doc is its description,
// and schema is "required", or "hidden" for one that people do not write.
func SchemaOf(t reflect.Type, title string) *Schema {
	s := schemaOf(t)
	s.Dialect, s.Title, s.Patterns = "https://json-schema.org/draft/2020-12/schema", title, map[string]*Schema{"^x-": {}}
	return s
}

func schemaOf(t reflect.Type) *Schema {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	_, parsesText := reflect.New(t).Interface().(encoding.TextUnmarshaler)
	switch {
	case t == freeForm:
		return &Schema{}
	case t.Kind() == reflect.String, parsesText:
		if enum, ok := choicesOf(t).(choices); ok {
			return &Schema{Enum: enum}
		}
		return &Schema{Type: []string{"string", "number", "boolean"}}
	case t.Kind() == reflect.Bool:
		return &Schema{Type: []string{"boolean"}}
	case t.Kind() == reflect.Slice:
		return &Schema{Type: []string{"array", "null"}, Items: schemaOf(t.Elem())}
	case t.Kind() == reflect.Map:
		return &Schema{Type: []string{"object", "null"}, Others: schemaOf(t.Elem())}
	case t.Kind() != reflect.Struct:
		return &Schema{Type: []string{"integer"}}
	}
	s := &Schema{Type: []string{"object"}, Properties: map[string]*Schema{}, Others: false}
	for _, field := range reflect.VisibleFields(t) {
		name := NameOf(field)
		if name == "" || field.Tag.Get("schema") == "hidden" {
			continue
		}
		s.Properties[name] = schemaOf(field.Type)
		s.Properties[name].Description = field.Tag.Get("doc")
		if field.Tag.Get("schema") == "required" {
			s.Required = append(s.Required, name)
		}
	}
	return s
}
