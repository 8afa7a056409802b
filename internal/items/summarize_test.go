package items

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/plan"
	"github.com/eksflow/eksflow/internal/spec"
)

func TestOneObjectsDetailsDoNotHideTheOthers(t *testing.T) {
	objects := []spec.ObjectRef{{Kind: "ClusterRole", Name: "big"}, {Kind: "ClusterRole", Name: "small"}, {Kind: "Namespace", Name: "new"}}
	fields := []plan.Field{{Path: "chart", From: "1", To: "2"}}
	for i := range 30 {
		fields = append(fields, plan.Field{Path: fmt.Sprintf("ClusterRole big rules[%d]", i), To: "x"})
	}
	fields = append(fields, plan.Field{Path: "ClusterRole small rules[0]", To: "y"}, plan.Field{Path: "Namespace new", To: "created"})

	change := summarize(plan.Change{}, fields, objects, 5)
	require.Equal(t, "[~ chart: 1 -> 2 ~ ClusterRole big: present -> changed in 30 fields + ClusterRole small rules[0]: y + Namespace new: created]",
		fmt.Sprint(change.Fields))
	require.Zero(t, change.More)
}
