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

func (w *world) atTerminal(args ...string) terminal {
	w.t.Helper()
	keys := must(os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0))(w)
	w.t.Cleanup(func() { _ = keys.Close() })
	require.NoError(w.t, unix.IoctlSetPointerInt(int(keys.Fd()), unix.TIOCSPTLCK, 0))
	number := must(unix.IoctlGetUint32(int(keys.Fd()), unix.TIOCGPTN))(w)
	device := must(os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0))(w)
	defer device.Close()

	command := exec.Command(program("eksflow"), args...)
	command.Stdin = device
	command.Stdout = device
	command.Stderr = device
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	p := w.adopt(command)
	go func() { _, _ = io.Copy(&p.stdout, keys) }() // It ends with the command.
	return terminal{p, keys}
}

func (t terminal) press(keys string) {
	_, err := t.keys.WriteString(keys)
	require.NoError(t.t, err)
}

func TestEachQuestionAtATerminalGetsItsOwnAnswer(t *testing.T) {
	w := withCluster(t, behind("web"))
	name := w.name + "-fleet"
	file := w.file("fleet.yaml", fmt.Sprintf(
		`{apiVersion: eksflow/v1, kind: Fleet, name: %s, version: "1.34", upgrade: {steady: 0s}, stages: [{name: `+
			`prod, approval: true, clusters: [{%s}]}]}`,
		name, w.member()))
	const first, second, again = "Go on with fleet NAME? [y/N]",
		"Stage prod: get approval. Go on with fleet NAME? [y/n]", "Type y to go on"
	asks := func(screen terminal, question string) { screen.says(strings.ReplaceAll(question, "NAME", name)) }

	// Before anything is approved, Enter is a no.
	screen := w.atTerminal("fleet", "upgrade", "-f", file)
	asks(screen, first)
	screen.press("\n")
	screen.exits(1)
	require.Equal(t, api.Cancelled, w.eksflow("status", name, "-o", "json").exits(0).report().Outcome)

	// Half an answer is on the screen when somebody else approves. Enter then neither approves the stage nor cancels.
	screen = w.atTerminal("fleet", "upgrade", "-f", file)
	asks(screen, first)
	screen.press("y")
	w.eksflow("approve", name, "--detach").exits(0)
	screen.says("answered elsewhere")
	asks(screen, second)
	screen.press("\n")
	asks(screen, again)
	require.Empty(t, w.writes())

	screen.press("y\n")
	screen.exits(0)
	w.requireOn("1.34")
}
