package e2e_test

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

func repositoryFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(sandbox.root, name))
	require.NoError(t, err)
	return string(data)
}

func unusedPort(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
}

// shell runs commands in the test's folder, with our builds and the pinned tools first on PATH.
func (w *world) shell(commands string) *process {
	w.t.Helper()
	p := &process{t: w.t, cmd: exec.Command("sh", "-ec", commands), done: make(chan struct{})}
	for key, value := range w.with(map[string]string{
		"PATH": filepath.Dir(program("eksflow")) + ":" + w.env["PATH"],
	}).env {
		if value != "" {
			p.cmd.Env = append(p.cmd.Env, key+"="+value)
		}
	}
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = w.dir, &p.stdout, &p.stderr,
		&syscall.SysProcAttr{Setpgid: true}
	require.NoError(w.t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // Tests read the exit code.
		close(p.done)
	}()
	w.t.Cleanup(func() {
		if !p.exited() {
			killJob(p)
		}
	})
	return p
}

// killJob ends a shell and all that it started, as a CI runner does.
func killJob(p *process) {
	_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) // It may have ended already.
	<-p.done
}

// inGroup is the world of a new user, whose only rights in the cluster are a group's.
func (w *world) inGroup(group string) *world {
	w.t.Helper()
	user, err := sandbox.control.AddUser(w.ctx, w.name+"-"+group)
	require.NoError(w.t, err)
	_, err = w.eks.CreateAccessEntry(w.ctx,
		&eks.CreateAccessEntryInput{ClusterName: &w.name, PrincipalArn: &user.ARN, KubernetesGroups: []string{group}})
	require.NoError(w.t, err)
	member := w.with(map[string]string{
		"AWS_ACCESS_KEY_ID": user.AccessKeyID, "AWS_SECRET_ACCESS_KEY": user.SecretAccessKey,
	})
	member.user = user
	return member
}

// exampleJobs are the last commands of each job, by the job's name.
func exampleJobs(t *testing.T) (github, gitlab map[string]string) {
	t.Helper()
	var workflow struct {
		Jobs map[string]struct{ Steps []struct{ Run string } }
	}
	var pipeline map[string]struct{ Script []string }
	require.NoError(t, yaml.Unmarshal([]byte(repositoryFile(t, "examples/ci/github.yml")), &workflow))
	require.NoError(t, yaml.Unmarshal([]byte(repositoryFile(t, "examples/ci/gitlab.yml")), &pipeline))
	github, gitlab = map[string]string{}, map[string]string{}
	for name, job := range workflow.Jobs {
		for _, step := range job.Steps {
			require.NotContains(t, step.Run, "${{", "an expression in a script is open to injection")
			if step.Run != "" {
				github[name] = step.Run
			}
		}
		script := pipeline[name].Script
		require.NotEmpty(t, script, name)
		gitlab[name] = script[len(script)-1]
	}
	return github, gitlab
}

func (w *world) checkOutExample(hash string) {
	w.t.Helper()
	script := strings.Replace(repositoryFile(w.t, "examples/ci/eksflow.sh"), "eksflow upgrade --region",
		"eksflow upgrade --steady=0s --region", 1)
	require.NoError(w.t, os.Chmod(w.file("ci/eksflow.sh", script), 0o700))
	settings := strings.NewReplacer("=shop", "="+w.name, "plan_hash=", "plan_hash="+hash)
	w.file("ci/upgrade.conf", settings.Replace(repositoryFile(w.t, "examples/ci/upgrade.conf")))
}

func TestCIExamplesUpgradeWithOnlyTheRBACInDeploy(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	cluster := small("1.33")
	cluster.AuthenticationMode = "API"
	// eksflow evicts Fargate's pods itself, which takes more than reads.
	cluster.FargateProfiles = []scenario.FargateProfile{{Name: "serverless", Namespaces: []string{"default"}}}
	w.addCluster(cluster)
	w.create(deployment("web", "web", 1))
	w.kubectl("apply", "-f", filepath.Join(sandbox.root, "deploy/rbac"))
	w.kubectl("rollout", "status", "deployment/web")
	planner := w.inGroup("eksflow-plan")
	upgrader := w.inGroup("eksflow-upgrade")
	github, gitlab := exampleJobs(t)
	require.Equal(t, github["plan"], gitlab["plan"])

	pullRequest := func() *process {
		return planner.with(map[string]string{"TEMPORAL_ADDRESS": "", "PLAN_PORT": unusedPort(t)}).shell(github["plan"])
	}
	w.checkOutExample("")
	asked := regexp.MustCompile(`plan_hash=([0-9a-f]+)`).
		FindStringSubmatch(pullRequest().exits(1).says("commit this line").output())
	w.checkOutExample(asked[1])
	pullRequest().exits(0).says("STILL TO CHECK removed-api", "before its first change")
	require.Empty(t, planner.writes())
	require.Empty(t, planner.kubeWrites())

	// The check that the pull request's role left out is not left out of a real run.
	worker := planner.startWorker()
	w.upgrade("1.34", "--plan-hash", asked[1]).exits(3).says("to list and get secrets")
	require.Empty(t, planner.writes())
	worker.stop(syscall.SIGTERM)

	upgrader.startWorker()
	merge := w.with(map[string]string{
		"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "GITHUB_STEP_SUMMARY": w.file("summary.md", ""),
	})
	w.checkOutExample("0123456789abcdef")
	merge.shell(gitlab["upgrade"]).exits(3).says("Plan again")
	require.Empty(t, upgrader.writes())

	w.checkOutExample(asked[1])
	held := w.hold("UpdateClusterVersion")
	killed := merge.shell(github["upgrade"])
	held.awaitHits(1)
	killJob(killed)
	require.NoError(t, os.Remove(filepath.Join(w.dir, "report.html")))
	again := merge.shell(github["upgrade"]).says("attached to run")
	held.remove()
	again.exits(0)

	w.requireOn("1.34")
	require.Len(t, upgrader.calls("UpdateClusterVersion"), 1)
	require.NotEmpty(t, upgrader.kubeWrites())
	for _, request := range w.kubeRequests() {
		withheld := request.Principal == planner.user.ARN && strings.Contains(request.Path, "/secrets")
		require.Equal(t, withheld, request.Status == http.StatusForbidden, "%s %s", request.Method, request.Path)
	}
	for _, file := range []string{"report.html", "summary.md"} {
		written, err := os.ReadFile(filepath.Join(w.dir, file))
		require.NoError(t, err)
		require.Contains(t, string(written), asked[1], file)
	}
}

func TestCIExampleFailsWhileARunWaitsAndWarnsOfAttention(t *testing.T) {
	w := newWorld(t)
	w.checkOutExample("0123456789abcdef")
	github, _ := exampleJobs(t)
	exitingWith := func(code int) *process {
		require.NoError(t,
			os.Chmod(w.file("stub/eksflow", fmt.Sprintf("#!/bin/sh\n[ $1 = report ] || exit %d\n", code)), 0o700))
		return w.shell("PATH=$PWD/stub:$PATH\n" + github["upgrade"])
	}
	exitingWith(4).exits(4).says("::error::", "eksflow status "+w.name)
	exitingWith(6).exits(0).says("::warning::")
	exitingWith(1).exits(1)
}
