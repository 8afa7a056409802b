package access

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	authnv1 "k8s.io/api/authentication/v1"
	authzv1 "k8s.io/api/authorization/v1"
)

// tenantKey is the user extra that names the cluster a user logged in to, on a shared API server.
const tenantKey = "sandbox.eksflow.io/cluster"

// Authenticator authenticates and authorizes the users of one cluster.
type Authenticator struct {
	Table    *Table
	Identify func(ctx context.Context, token string) (authnv1.UserInfo, error)
}

// Webhook returns the handler for the token reviews and access reviews of the cluster's own API server.
func (l Authenticator) Webhook() http.Handler { return webhook(l.authenticate, l.Table.allows) }

func (l Authenticator) authenticate(ctx context.Context, token string) (authnv1.UserInfo, error) {
	token, _, _ = strings.Cut(token, "#") // the public endpoint adds a suffix
	return l.Identify(ctx, token)
}

// SharedWebhook returns the handler for an API server that several clusters share. A token's last #suffix names the
// cluster.
func SharedWebhook(find func(tenant string) (Authenticator, bool)) http.Handler {
	login := func(ctx context.Context, token string) (authnv1.UserInfo, error) {
		tenant := token[strings.LastIndexByte(token, '#')+1:]
		authenticator, found := find(tenant)
		if !found {
			return authnv1.UserInfo{}, errors.New("the token came through no cluster's endpoint")
		}
		user, err := authenticator.authenticate(ctx, token)
		if err == nil {
			user.Extra[tenantKey] = authnv1.ExtraValue{tenant}
		}
		return user, err
	}
	return webhook(login, func(review authzv1.SubjectAccessReviewSpec) bool {
		authenticator, found := find(strings.Join(review.Extra[tenantKey], ""))
		return found && authenticator.Table.allows(review)
	})
}

func webhook(
	login func(context.Context, string) (authnv1.UserInfo, error), allows func(authzv1.SubjectAccessReviewSpec) bool,
) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /authenticate", reviewHandler(func(ctx context.Context, review *authnv1.TokenReview) {
		user, err := login(ctx, review.Spec.Token)
		if err != nil {
			review.Status.Error = err.Error()
			return
		}
		review.Status = authnv1.TokenReviewStatus{Authenticated: true, User: user}
	}))
	mux.Handle("POST /authorize", reviewHandler(func(_ context.Context, review *authzv1.SubjectAccessReview) {
		review.Status.Allowed = allows(review.Spec)
	}))
	return mux
}

func reviewHandler[Review any](decide func(context.Context, *Review)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var review Review
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		decide(r.Context(), &review)
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(&review) // the API server retries if this is lost
	}
}
