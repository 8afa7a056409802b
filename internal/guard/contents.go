package guard

import (
	"context"
	"strings"

	"github.com/eksflow/eksflow/internal/text"
	"github.com/eksflow/eksflow/workflows/api"
)

const contentsPrefix = "it still holds "

// DescribeContents returns the Data of a Namespace, CRD or XRD with these contents. It is empty if there are none.
func DescribeContents(contents []api.ResourceRef) string {
	if len(contents) == 0 {
		return ""
	}
	var names []string
	for _, ref := range contents {
		names = append(names, ref.String())
	}
	return contentsPrefix + text.JoinFirst(names, 5)
}

// HasContents reports whether the object counts as data only because of its contents.
func HasContents(d api.Deletion) bool { return strings.HasPrefix(d.Data, contentsPrefix) }

// ApprovesData reports whether the approval in ctx allows deleting an object even if it holds data.
func ApprovesData(ctx context.Context, ref api.ResourceRef) bool {
	return stateOf(ctx).keys[Key(ref)+dataSuffix]
}

// IsRecord reports whether the request deletes an inventory record or a Helm revision, which has no cascade.
func (r Request) IsRecord() bool { return ruleApproves(Records, r) }
