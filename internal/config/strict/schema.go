package strict

import "reflect"

// Schema is the subset of JSON Schema needed to describe what this package accepts.
type Schema struct {
	Dialect           string             `json:"$schema,omitempty"`
	Title             string             `json:"title,omitempty"`
	Description       string             `json:"description,omitempty"`
	Type              []string           `json:"type,omitempty"`
	Enum              []string           `json:"enum,omitempty"`
	Examples          []string           `json:"examples,omitempty"`
	Pattern           string             `json:"pattern,omitempty"`
	Items             *Schema            `json:"items,omitempty"`
	Properties        map[string]*Schema `json:"properties,omitempty"`
	PatternProperties map[string]*Schema `json:"patternProperties,omitempty"`
	Required          []string           `json:"required,omitempty"`
	// AdditionalProperties is false, or the *Schema of a map's values.
	AdditionalProperties any `json:"additionalProperties,omitempty"`
}

// SchemaOf returns the JSON Schema of a type. A field's doc tag is its description. Its schema tag is "required", or
// "hidden" for a field that users do not write. A type with an UnmarshalText method allows any scalar, unless it also
// has a method SchemaPattern() string, which returns a regular expression that its strings must match.
func SchemaOf(t reflect.Type, title string) *Schema {
	s := typeSchema(t)
	s.Dialect = "https://json-schema.org/draft/2020-12/schema"
	s.Title = title
	s.PatternProperties = map[string]*Schema{"^x-": {}}
	return s
}

func typeSchema(t reflect.Type) *Schema {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case t == freeFormType:
		return &Schema{}
	case t.Kind() == reflect.String, isTextUnmarshaler(t):
		return textSchema(t)
	case t.Kind() == reflect.Bool:
		return &Schema{Type: []string{"boolean"}}
	case t.Kind() == reflect.Slice:
		return &Schema{Type: []string{"array", "null"}, Items: typeSchema(t.Elem())}
	case t.Kind() == reflect.Map:
		return &Schema{Type: []string{"object", "null"}, AdditionalProperties: typeSchema(t.Elem())}
	case t.Kind() != reflect.Struct:
		return &Schema{Type: []string{"integer"}}
	}
	s := &Schema{Type: []string{"object"}, Properties: map[string]*Schema{}, AdditionalProperties: false}
	for _, field := range reflect.VisibleFields(t) {
		name := NameOf(field)
		if name == "" || field.Tag.Get("schema") == "hidden" {
			continue
		}
		s.Properties[name] = typeSchema(field.Type)
		s.Properties[name].Description = field.Tag.Get("doc")
		if field.Tag.Get("schema") == "required" {
			s.Required = append(s.Required, name)
		}
	}
	return s
}

// textSchema returns the schema of a type that is written as a scalar.
func textSchema(t reflect.Type) *Schema {
	values := enumValues(t)
	if values != nil && !isTextUnmarshaler(t) {
		return &Schema{Enum: values}
	}
	// UnmarshalText may accept other spellings than Values, so those are only examples for an editor to offer.
	s := &Schema{Type: []string{"string", "number", "boolean"}, Examples: values}
	if patterned, ok := reflect.New(t).Interface().(interface{ SchemaPattern() string }); ok {
		s.Pattern = patterned.SchemaPattern()
	}
	return s
}
