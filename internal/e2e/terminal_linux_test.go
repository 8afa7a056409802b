package e2e_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/eksflow/eksflow/workflows/api"
)

// terminal is a command on a pseudo-terminal. Its screen is the process's stdout.
type terminal struct {
	*process
	keys *os.File
}

func (h *harness) startInTerminal(args ...string) terminal {
	h.t.Helper()
	keys := must(os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0))(h)
	h.t.Cleanup(func() { _ = keys.Close() })
	require.NoError(h.t, unix.IoctlSetPointerInt(int(keys.Fd()), unix.TIOCSPTLCK, 0))
	number := must(unix.IoctlGetUint32(int(keys.Fd()), unix.TIOCGPTN))(h)
	device := must(os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0))(h)
	defer device.Close()

	command := exec.Command(programPath("eksflow"), args...)
	command.Stdin = device
	command.Stdout = device
	command.Stderr = device
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	p := h.startCommand(command)
	go func() { _, _ = io.Copy(&p.stdout, keys) }() // It ends with the command.
	return terminal{p, keys}
}

func (t terminal) typeKeys(keys string) {
	_, err := t.keys.WriteString(keys)
	require.NoError(t.t, err)
}

func TestEachQuestionAtATerminalGetsItsOwnAnswer(t *testing.T) {
	h := setupCluster(t, clusterWithOldGroups("web"))
	name := h.name + "-fleet"
	file := h.writeFile("fleet.yaml", fmt.Sprintf(
		`{apiVersion: eksflow/v1, kind: Fleet, name: %s, version: "1.34", upgrade: {steady: 0s}, stages: [{name: `+
			`prod, approval: true, clusters: [{%s}]}]}`,
		name, h.fleetMember()))
	const first, second, again = "Continue with fleet NAME? [y/N]",
		"Stage prod: get approval. Continue with fleet NAME? [y/n]", "Type y to continue"
	asks := func(screen terminal, question string) { screen.wantOutput(strings.ReplaceAll(question, "NAME", name)) }

	// Before anything is approved, Enter is a no.
	screen := h.startInTerminal("fleet", "upgrade", "-f", file)
	asks(screen, first)
	screen.typeKeys("\n")
	screen.wantExit(1)
	require.Equal(t, api.OutcomeCancelled, h.eksflow("status", name, "-o", "json").wantExit(0).decodeRun().Outcome)

	// Half an answer is on the screen when somebody else approves. Enter then neither approves the stage nor cancels.
	screen = h.startInTerminal("fleet", "upgrade", "-f", file)
	asks(screen, first)
	screen.typeKeys("y")
	h.eksflow("approve", name, "--detach").wantExit(0)
	screen.wantOutput("answered elsewhere")
	asks(screen, second)
	screen.typeKeys("\n")
	asks(screen, again)
	require.Empty(t, h.awsWrites())

	screen.typeKeys("y\n")
	screen.wantExit(0)
	h.requireVersion("1.34")
}
