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

// tenantKey holds, for a user of a shared API server, the cluster that they logged in to.
const tenantKey = "sandbox.eksflow.io/cluster"

// Logins is how one cluster knows and trusts its users.
type Logins struct {
	Table    *Table
	Identify func(ctx context.Context, token string) (authnv1.UserInfo, error)
}

// Webhook answers the token reviews and access reviews of the cluster's own API server.
func (l Logins) Webhook() http.Handler { return webhook(l.review, l.Table.Allows) }

func (l Logins) review(ctx context.Context, token string) (authnv1.UserInfo, error) {
	token, _, _ = strings.Cut(token, "#") // the public endpoint adds a suffix
	return l.Identify(ctx, token)
}

// SharedWebhook answers for an API server of several clusters. A token's last suffix names one.
func SharedWebhook(find func(tenant string) (Logins, bool)) http.Handler {
	login := func(ctx context.Context, token string) (authnv1.UserInfo, error) {
		tenant := token[strings.LastIndexByte(token, '#')+1:]
		logins, found := find(tenant)
		if !found {
			return authnv1.UserInfo{}, errors.New("the token came through no cluster's endpoint")
		}
		user, err := logins.review(ctx, token)
		if err == nil {
			user.Extra[tenantKey] = authnv1.ExtraValue{tenant}
		}
		return user, err
	}
	return webhook(login, func(review authzv1.SubjectAccessReviewSpec) bool {
		logins, found := find(strings.Join(review.Extra[tenantKey], ""))
		return found && logins.Table.Allows(review)
	})
}

func webhook(login func(context.Context, string) (authnv1.UserInfo, error), allows func(authzv1.SubjectAccessReviewSpec) bool) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /authenticate", answer(func(ctx context.Context, review *authnv1.TokenReview) {
		user, err := login(ctx, review.Spec.Token)
		if err != nil {
			review.Status.Error = err.Error()
			return
		}
		review.Status = authnv1.TokenReviewStatus{Authenticated: true, User: user}
	}))
	mux.Handle("POST /authorize", answer(func(_ context.Context, review *authzv1.SubjectAccessReview) {
		review.Status.Allowed = allows(review.Spec)
	}))
	return mux
}

func answer[Review any](decide func(context.Context, *Review)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var review Review
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		decide(r.Context(), &review)
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(&review) // the API server asks again if this is lost
	}
}
