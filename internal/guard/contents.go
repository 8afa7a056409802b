package guard

import (
	"context"
	"strings"

	"github.com/eksflow/eksflow/internal/text"
)

const stillHolds = "it still holds "

// StillHolds is the Data of a Namespace, CRD or XRD with these contents. It is empty if there are none.
func StillHolds(contents []Ref) string {
	if len(contents) == 0 {
		return ""
	}
	var names []string
	for _, ref := range contents {
		names = append(names, ref.String())
	}
	return stillHolds + text.Some(names, 5)
}

// HasContents is true if the thing is data only for what StillHolds names.
func (d Deletion) HasContents() bool { return strings.HasPrefix(d.Data, stillHolds) }

// ApprovesData is true if the thing may be deleted under ctx even though it holds data.
func ApprovesData(ctx context.Context, ref Ref) bool { return stateOf(ctx).keys[ref.Key()+dataSuffix] }

// IsRecord is true of the delete of an inventory record or a Helm revision, which takes nothing along.
func (r Request) IsRecord() bool { return Records.approves(r) }
