package strict

import (
	"encoding"
	"errors"
	"reflect"
)

// newKeyChecker returns a check of the keys of one object. For a map whose key type parses itself, it rejects what that
// type does, and a second spelling of the same key.
func newKeyChecker(t reflect.Type) func(key string) error {
	if t.Kind() != reflect.Map || !isTextUnmarshaler(t.Key()) {
		return func(string) error { return nil }
	}
	seen := map[any]bool{}
	return func(key string) error {
		parsed := reflect.New(t.Key())
		if err := parsed.Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(key)); err != nil {
			return err
		}
		if seen[parsed.Elem().Interface()] {
			return errors.New("is given twice, in another spelling; keep one")
		}
		seen[parsed.Elem().Interface()] = true
		return nil
	}
}
