package sandbox

import (
	"cmp"
	"encoding/json"
	"net/http"

	"github.com/eksflow/eksflow/internal/sandbox/control"
	"github.com/eksflow/eksflow/internal/sandbox/iam"
	"github.com/eksflow/eksflow/internal/sandbox/scenario"
)

// controlAPI returns the server side of control.Client.
func (s *sandbox) controlAPI() http.Handler {
	mux := http.NewServeMux()
	handle := func(method, path string, handler func(*http.Request) (any, error)) {
		mux.HandleFunc(method+" "+control.Prefix+path, func(w http.ResponseWriter, r *http.Request) {
			out, err := handler(r)
			if err != nil {
				http.Error(w, err.Error(), http.StatusBadRequest)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(out) // fails only if the client has disconnected
		})
	}
	handle("POST", "clusters", withValidatedBody(func(r *http.Request, cluster scenario.Cluster) (any, error) {
		return nil, s.eks.AddCluster(r.Context(), cluster)
	}))
	handle("DELETE", "clusters/{name}", func(r *http.Request) (any, error) {
		s.eks.RemoveCluster(r.PathValue("name"))
		return nil, nil
	})
	handle("GET", "clusters/{name}/kubeconfig", func(r *http.Request) (any, error) {
		config, err := s.eks.Kubeconfig(r.PathValue("name"))
		return string(config), err
	})
	handle("POST", "clusters/{name}/nodes",
		withValidatedBody(func(r *http.Request, nodes scenario.SelfManagedNodes) (any, error) {
			return nil, s.eks.AddSelfManagedNodes(r.PathValue("name"), nodes)
		}))
	handle("POST", "clusters/{name}/autoScalingGroups",
		withValidatedBody(func(r *http.Request, group scenario.AutoScalingGroup) (any, error) {
			return nil, s.eks.AddAutoScalingGroup(r.Context(), r.PathValue("name"), group)
		}))
	handle("PUT",
		"clusters/{name}/insights", withValidatedBody(func(r *http.Request, insights scenario.Insights) (any, error) {
			return nil, s.eks.SetInsights(r.PathValue("name"), insights)
		}))
	handle("PUT", "clusters/{name}/capacity",
		withValidatedBody(func(r *http.Request, capacity scenario.Capacity) (any, error) {
			return nil, s.eks.SetCapacity(r.PathValue("name"), capacity)
		}))
	handle("PATCH", "behavior", withValidatedBody(func(r *http.Request, behavior scenario.Behavior) (any, error) {
		s.eks.SetBehavior(r.URL.Query().Get("cluster"), behavior)
		return nil, nil
	}))
	handle("POST", "images", withValidatedBody(func(_ *http.Request, release scenario.ImageRelease) (any, error) {
		return nil, s.images.Publish(release)
	}))
	handle("POST", "addons", withValidatedBody(func(_ *http.Request, release scenario.AddonRelease) (any, error) {
		return nil, s.eks.PublishAddon(release)
	}))
	handle("POST", "faults", withValidatedBody(func(_ *http.Request, f scenario.Fault) (any, error) {
		return s.faults.Add(f), nil
	}))
	handle("DELETE", "faults/{id}", func(r *http.Request) (any, error) {
		return nil, s.faults.Remove(r.PathValue("id"))
	})
	handle("GET", "faults/{id}/hits", func(r *http.Request) (any, error) { return s.faults.Hits(r.PathValue("id")) })
	handle("GET", "faults/{id}/holding", func(r *http.Request) (any, error) {
		return nil, s.faults.WaitForHold(r.Context(), r.PathValue("id"))
	})
	handle("PUT", "users/{name}", func(r *http.Request) (any, error) {
		user, err := s.directory.AddUser(cmp.Or(r.URL.Query().Get("account"), iam.DefaultAccount), r.PathValue("name"))
		return control.Identity{
			ARN: user.ARN, AccessKeyID: user.AccessKeyID, SecretAccessKey: user.SecretAccessKey,
		}, err
	})
	handle("PUT", "emptyAccounts", withValidatedBody(func(_ *http.Request, account scenario.Account) (any, error) {
		s.accounts.AddEmpty(account)
		return nil, nil
	}))
	handle("PUT", "roles", withValidatedBody(func(_ *http.Request, role scenario.Role) (any, error) {
		s.setRole(role)
		return nil, nil
	}))
	// The API has no authentication, so stop web pages in the user's browser from calling it.
	return http.NewCrossOriginProtection().Handler(mux)
}

func (s *sandbox) setRole(role scenario.Role) {
	s.directory.SetRoleSettings(role.ARN, iam.RoleSettings{
		ExternalID: role.ExternalID, Lifetime: role.SessionLifetime.Duration,
	})
}

func withValidatedBody[In interface{ Validate() error }](
	handler func(*http.Request, In) (any, error),
) func(*http.Request) (any, error) {
	return func(r *http.Request) (any, error) {
		var in In
		decoder := json.NewDecoder(r.Body)
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&in); err != nil {
			return nil, err
		}
		if err := in.Validate(); err != nil {
			return nil, err
		}
		return handler(r, in)
	}
}
