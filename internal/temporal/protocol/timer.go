package protocol

import (
	"strings"

	"github.com/eksflow/eksflow/workflows/api"
)

// MemoExpiry is the key of a timer's api.Expiry in its memo. A timer also has a run's name, region and account, but no
// state or format.
const MemoExpiry = "expiry"

// IsTimerID reports whether a workflow ID is a timer's.
func IsTimerID(id string) bool { return strings.HasPrefix(id, api.TimerPrefix) }
