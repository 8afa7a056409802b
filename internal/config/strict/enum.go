package strict

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// enumValues returns the values of a type that has a Values method, as the AWS SDK's enums do, and otherwise nil.
func enumValues(t reflect.Type) []string {
	method := reflect.Zero(t).MethodByName("Values")
	if !method.IsValid() {
		return nil
	}
	var values []string
	for _, value := range method.Call(nil)[0].Seq2() {
		values = append(values, value.String())
	}
	return values
}

// checkEnum returns an error if t is an enum and value is not one of its values.
func checkEnum(t reflect.Type, value string) error {
	if values := enumValues(t); values != nil && !slices.Contains(values, value) {
		return fmt.Errorf("%.60q is not allowed; %s", value, Suggest(strings.TrimSpace(value), values))
	}
	return nil
}
