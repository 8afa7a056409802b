package spec

import (
	"encoding/json"
	"fmt"
)

// Reshape copies between two types by field name, ignoring case. The file's
// types have the EKS API's names, so this converts to and from the SDK's.
func Reshape[To any](from any) To {
	var to To
	data, err := json.Marshal(from)
	if err == nil {
		err = json.Unmarshal(data, &to)
	}
	if err != nil {
		// Both types are fixed at compile time, so this is a bug and never bad input.
		panic(fmt.Sprintf("reshape %T to %T: %v", from, to, err))
	}
	return to
}
