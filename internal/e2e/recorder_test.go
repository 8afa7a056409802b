//go:build ondemand

package e2e_test

import (
	"bytes"
	"compress/gzip"
	"flag"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/failure/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
)

var (
	recordInto = flag.String("record-into", "", "a folder, laid out as the repository is, for what `make record` keeps")
	recordSet  = flag.String("record-set", "", "the name of the recorded set")
)

// recorder saves the histories and stored formats of real runs, as fixtures for the packages that must still read
// them.
type recorder struct {
	*harness
	server client.Client
}

func (r recorder) write(pkg, name string, data []byte) {
	r.t.Helper()
	require.NotEmpty(r.t, *recordInto, "run this with: make record SET=NAME")
	require.NotEmpty(r.t, data, name)
	path := filepath.Join(*recordInto, pkg, "testdata", "recorded", *recordSet, name)
	require.NoError(r.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(r.t, os.WriteFile(path, data, 0o644))
}

func (r recorder) saveText(pkg, name, text string) {
	r.t.Helper()
	r.write(pkg, name, r.anonymize([]byte(text)))
}

// saveRun saves the current history of a workflow's latest run.
func (r recorder) saveRun(state, workflowID string) {
	r.t.Helper()
	r.saveHistory(state, r.history(workflowID, ""))
}

func (r recorder) saveHistory(state string, stored *history.History) {
	r.t.Helper()
	require.NoError(r.t, protorange.Range(stored.ProtoReflect(), r.scrub))
	data, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(stored)
	require.NoError(r.t, err)
	var packed bytes.Buffer
	zip, err := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	require.NoError(r.t, err)
	_, err = zip.Write(data)
	require.NoError(r.t, err)
	require.NoError(r.t, zip.Close())
	r.write("workflows", fmt.Sprintf("%s-%s.json.gz", startOf(stored).GetWorkflowType().GetName(), state),
		packed.Bytes())
}

func startOf(stored *history.History) *history.WorkflowExecutionStartedEventAttributes {
	return stored.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes()
}

func (r recorder) history(workflowID, runID string) *history.History {
	r.t.Helper()
	stored := &history.History{}
	for events := r.server.GetWorkflowHistory(r.ctx, workflowID, runID, false,
		enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		require.NoError(r.t, err)
		stored.Events = append(stored.Events, event)
	}
	return stored
}

// continuedRuns returns the histories of a workflow's latest run and of those that it continues, newest first.
func (r recorder) continuedRuns(workflowID string) []*history.History {
	r.t.Helper()
	chain := []*history.History{r.history(workflowID, "")}
	for {
		earlier := startOf(chain[len(chain)-1]).GetContinuedExecutionRunId()
		if earlier == "" {
			return chain
		}
		chain = append(chain, r.history(workflowID, earlier))
	}
}

// lastChild returns the history of the latest child of that type, or nil if there is none.
func (r recorder) lastChild(workflowID, workflowType string) *history.History {
	r.t.Helper()
	for _, stored := range r.continuedRuns(workflowID) {
		for _, event := range slices.Backward(stored.GetEvents()) {
			if child := event.GetChildWorkflowExecutionStartedEventAttributes(); child.GetWorkflowType().
				GetName() == workflowType {
				return r.history(child.GetWorkflowExecution().GetWorkflowId(), child.GetWorkflowExecution().GetRunId())
			}
		}
	}
	return nil
}

const anonymousUser = "somebody"

// scrub removes user and host names. Replay reads neither.
func (r recorder) scrub(at protopath.Values) error {
	switch value := at.Index(-1).Value.Interface().(type) {
	case protoreflect.Message:
		if field := value.Descriptor().Fields().ByName("identity"); field != nil && value.Has(field) {
			value.Set(field, protoreflect.ValueOfString(anonymousUser))
		}
		switch message := value.Interface().(type) {
		case *taskqueue.TaskQueue:
			if message.GetKind() == enums.TASK_QUEUE_KIND_STICKY {
				message.Name = "sticky"
			}
		case *failure.Failure:
			message.StackTrace = ""
		case *common.Payload:
			message.Data = r.anonymize(message.GetData())
		}
	case string:
		r.requireAnonymous(value)
	}
	return nil
}

var senderField = regexp.MustCompile(`("(?:by|identity)": ?)"[^"]+"`)

func (r recorder) anonymize(document []byte) []byte {
	document = senderField.ReplaceAll(document, []byte(`$1"`+anonymousUser+`"`))
	r.requireAnonymous(string(document))
	return document
}

// requireAnonymous catches a field that scrubbing does not know yet.
func (r recorder) requireAnonymous(text string) {
	host, err := os.Hostname()
	require.NoError(r.t, err)
	me, err := user.Current()
	require.NoError(r.t, err)
	require.NotRegexp(r.t,
		`(^|[\s"@])(`+regexp.QuoteMeta(host)+`|`+regexp.QuoteMeta(me.Username)+`)($|[\s"@:,.])`, text)
	for _, folder := range []string{sandbox.root, sandbox.dir, r.dir} {
		require.NotContains(r.t, text, folder)
	}
}
