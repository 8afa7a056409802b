package e2e_test

import (
	"maps"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

var (
	fencedBlock  = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```")
	shellComment = regexp.MustCompile(`\s+# .*`)
	variesByRun  = regexp.MustCompile(`(?m)^Plan [0-9a-f]{16}|^[0-9:]{8} | \([0-9]+s\)$`)
	approvalHint = regexp.MustCompile(`Approve it: +(.*)`)
)

func readmeCommands(t *testing.T) (commands []string) {
	for _, block := range fencedBlock.FindAllStringSubmatch(repositoryFile(t, "README.md"), -1) {
		if block[1] == "text" {
			continue // Sample output, which readmeOutput returns.
		}
		require.Equal(t, "sh", block[1], "a block in another language could hold a command that is not run")
		for line := range strings.Lines(strings.ReplaceAll(block[2], "\\\n", "")) {
			if command := strings.TrimSpace(shellComment.ReplaceAllString(line, "")); command != "" {
				commands = append(commands, command)
			}
		}
	}
	return commands
}

// readmeOutput returns the lines of the README's sample run, without what differs from run to run.
func readmeOutput(t *testing.T) (lines []string) {
	for _, block := range fencedBlock.FindAllStringSubmatch(repositoryFile(t, "README.md"), -1) {
		if block[1] == "text" {
			lines = append(lines, strings.Split(variesByRun.ReplaceAllString(block[2], ""), "\n")...)
		}
	}
	require.NotEmpty(t, lines)
	return lines
}

func TestReadmeCommandsWorkAsWritten(t *testing.T) { runEarly(t, testReadmeCommands) }

func testReadmeCommands(t *testing.T) {
	h := newHarness(t)
	// The README's cluster and task queue, and only what it has installed.
	h.name = "shop"
	maps.Copy(h.env, map[string]string{"EKSFLOW_TASK_QUEUE": "", "AWS_REGION": "", "REPOSITORY": sandbox.root})
	run := func(command string) *process {
		return h.shell(`PATH="$HOME/.local/bin:${PATH#*:}"; ` + command)
	}
	t.Cleanup(func() { localInstall{h}.kill(localProcesses...) })
	h.addCluster(scenario.Cluster{Version: "1.33", NodeGroups: []scenario.NodeGroup{{Name: "web", Size: 1}}})

	var printed string
	for _, command := range readmeCommands(t) {
		t.Log(command)
		switch program, _, _ := strings.Cut(command, " "); {
		case command == "make demo", command == "make test":
			// Neither can run within a test.
			require.Contains(t, repositoryFile(t, "Makefile"), "\n"+strings.TrimPrefix(command, "make ")+":")
		case command == "make install":
			// Other tests are running what has been built.
			run(command + ` -C "$REPOSITORY" --old-file build`).wantExit(0)
			require.FileExists(t, filepath.Join(h.dir, ".local/bin/eksflow-worker"))
		case command == "eksflow-worker &":
			run(command + " wait").wantOutput(`"Ready"`)
		case program == "eksflow", program == "temporal", program == "aws":
			p := run(command)
			eventually(t, command, p.hasExited)
			printed += p.output()
			// With no terminal, a command prints the command that approves the plan.
			if hint := approvalHint.FindStringSubmatch(p.stdout.String()); hint != nil {
				p = run(hint[1])
			}
			printed += p.wantExitWithin(defaultSteadyTimeout, 0).output()
		default:
			t.Fatalf("this test does not know how to cover: %s", command)
		}
	}

	for _, line := range readmeOutput(t) {
		require.Contains(t, printed, line)
	}
	require.Equal(t, []string{"control plane 1.34", "web 1.34"}, h.startedUpdates())
	for _, name := range []string{h.name, "trial"} {
		_, err := h.eks.DescribeCluster(h.ctx, &eks.DescribeClusterInput{Name: &name})
		require.ErrorAs(t, err, new(*types.ResourceNotFoundException), name)
	}
}
