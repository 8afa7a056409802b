package deploy

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/workflows/api"
)

func TestOneObjectsDetailsDoNotHideTheOthers(t *testing.T) {
	objects := []api.ObjectRef{
		{Kind: "ClusterRole", Name: "big"}, {Kind: "ClusterRole", Name: "small"}, {Kind: "Namespace", Name: "new"},
	}
	fields := []api.FieldChange{{Path: "chart", From: "1", To: "2"}}
	for i := range 30 {
		fields = append(fields, api.FieldChange{Path: fmt.Sprintf("ClusterRole big rules[%d]", i), To: "x"})
	}
	fields = append(fields, api.FieldChange{Path: "ClusterRole small rules[0]", To: "y"},
		api.FieldChange{Path: "Namespace new", To: "created"})

	change := summarize(api.Change{}, fields, objects, 5)
	require.Equal(t, "[~ chart: 1 -> 2 ~ ClusterRole big: present -> changed in 30 fields + ClusterRole small "+
		"rules[0]: y + Namespace new: created]",
		fmt.Sprint(change.Fields))
	require.Zero(t, change.More)
}
