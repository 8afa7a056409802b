package e2e_test

import (
	"fmt"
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

// shell runs commands in the test's folder, with our builds and the pinned tools first on PATH.
func (h *harness) shell(commands string) *process {
	h.t.Helper()
	command := exec.Command("sh", "-ec", commands)
	command.Dir = h.dir
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p := h.withEnv(map[string]string{"PATH": sandbox.bin + ":" + h.env["PATH"]}).startCommand(command)
	h.t.Cleanup(func() {
		if !p.hasExited() {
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

// asGroupMember returns a harness for a new user, whose only rights in the cluster are those of a group.
func (h *harness) asGroupMember(group string) *harness {
	h.t.Helper()
	user, err := sandbox.control.AddUser(h.ctx, h.name+"-"+group)
	require.NoError(h.t, err)
	_, err = h.eks.CreateAccessEntry(h.ctx,
		&eks.CreateAccessEntryInput{ClusterName: &h.name, PrincipalArn: &user.ARN, KubernetesGroups: []string{group}})
	require.NoError(h.t, err)
	member := h.withEnv(map[string]string{
		"AWS_ACCESS_KEY_ID": user.AccessKeyID, "AWS_SECRET_ACCESS_KEY": user.SecretAccessKey,
	})
	member.user = user
	return member
}

// exampleJobs returns the last command of each example CI job, by the job's name.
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

func (h *harness) checkOutExample(hash string) {
	h.t.Helper()
	script := strings.Replace(repositoryFile(h.t, "examples/ci/eksflow.sh"), "eksflow upgrade --region",
		"eksflow upgrade --steady=0s --region", 1)
	require.NoError(h.t, os.Chmod(h.writeFile("ci/eksflow.sh", script), 0o700))
	settings := strings.NewReplacer("=shop", "="+h.name, "plan_hash=", "plan_hash="+hash)
	h.writeFile("ci/upgrade.conf", settings.Replace(repositoryFile(h.t, "examples/ci/upgrade.conf")))
}

func TestCIExamplesUpgradeWithOnlyTheRBACInDeploy(t *testing.T) {
	t.Parallel()
	h := newHarness(t)
	cluster := smallCluster("1.33")
	cluster.AuthenticationMode = "API"
	// eksflow evicts Fargate's pods itself, which takes more than reads.
	cluster.FargateProfiles = []scenario.FargateProfile{{Name: "serverless", Namespaces: []string{"default"}}}
	h.addCluster(cluster)
	h.kubectlApply(deployment("web", "web", 1))
	h.kubectl("apply", "-f", filepath.Join(sandbox.root, "deploy/rbac"))
	h.kubectl("rollout", "status", "deployment/web")
	planner := h.asGroupMember("eksflow-plan")
	upgrader := h.asGroupMember("eksflow-upgrade")
	github, gitlab := exampleJobs(t)
	require.Equal(t, github["plan"], gitlab["plan"])

	pullRequest := func() *process {
		return planner.withEnv(map[string]string{
			"TEMPORAL_ADDRESS": "", "PLAN_PORT": unusedPort(t),
		}).shell(github["plan"])
	}
	h.checkOutExample("")
	asked := regexp.MustCompile(`plan_hash=([0-9a-f]+)`).
		FindStringSubmatch(pullRequest().wantExit(1).wantOutput("commit this line").output())
	h.checkOutExample(asked[1])
	pullRequest().wantExit(0).wantOutput("STILL TO CHECK removed-api", "before its first change")
	require.Empty(t, planner.awsWrites())
	require.Empty(t, planner.kubeWrites())

	// The check that the pull request's role left out is not left out of a real run.
	worker := planner.startWorker()
	h.upgrade("1.34", "--plan-hash", asked[1]).wantExit(3).wantOutput("to list and get secrets")
	require.Empty(t, planner.awsWrites())
	worker.stop(syscall.SIGTERM)

	upgrader.startWorker()
	merge := h.withEnv(map[string]string{
		"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "GITHUB_STEP_SUMMARY": h.writeFile("summary.md", ""),
	})
	h.checkOutExample("0123456789abcdef")
	merge.shell(gitlab["upgrade"]).wantExit(3).wantOutput("Plan again")
	require.Empty(t, upgrader.awsWrites())

	h.checkOutExample(asked[1])
	held := h.holdOperation("UpdateClusterVersion")
	killed := merge.shell(github["upgrade"])
	held.waitForHits(1)
	killJob(killed)
	require.NoError(t, os.Remove(filepath.Join(h.dir, "report.html")))
	again := merge.shell(github["upgrade"]).wantOutput("attached to run")
	held.remove()
	again.wantExit(0)

	h.requireVersion("1.34")
	require.Len(t, upgrader.awsCalls("UpdateClusterVersion"), 1)
	require.NotEmpty(t, upgrader.kubeWrites())
	for _, request := range h.kubeRequests() {
		withheld := request.Principal == planner.user.ARN && strings.Contains(request.Path, "/secrets")
		require.Equal(t, withheld, request.Status == http.StatusForbidden, "%s %s", request.Method, request.Path)
	}
	for _, file := range []string{"report.html", "summary.md"} {
		written, err := os.ReadFile(filepath.Join(h.dir, file))
		require.NoError(t, err)
		require.Contains(t, string(written), asked[1], file)
	}
}

func TestCIExampleFailsWhileARunWaitsAndWarnsOfAttention(t *testing.T) {
	h := newHarness(t)
	h.checkOutExample("0123456789abcdef")
	github, _ := exampleJobs(t)
	exitingWith := func(code int) *process {
		require.NoError(t,
			os.Chmod(h.writeFile("stub/eksflow", fmt.Sprintf("#!/bin/sh\n[ $1 = report ] || exit %d\n", code)), 0o700))
		return h.shell("PATH=$PWD/stub:$PATH\n" + github["upgrade"])
	}
	exitingWith(4).wantExit(4).wantOutput("::error::", "eksflow status "+h.name)
	exitingWith(6).wantExit(0).wantOutput("::warning::")
	exitingWith(1).wantExit(1)
}
