# Copy to .gitlab-ci.yml, with eksflow.sh and upgrade.conf in ci/. See docs/ci.md.
default:
  # Built with: docker build --target ci
  image: $EKSFLOW_CI_IMAGE

plan:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      changes: [ci/upgrade.conf]
  interruptible: true
  id_tokens:
    AWS_ID_TOKEN:
      aud: sts.amazonaws.com
  variables:
    AWS_ROLE_ARN: $EKSFLOW_PLAN_ROLE
    AWS_ROLE_SESSION_NAME: eksflow-plan-$CI_JOB_ID
    AWS_WEB_IDENTITY_TOKEN_FILE: /tmp/aws-id-token
  script:
    - (umask 077 && printf %s "$AWS_ID_TOKEN" >"$AWS_WEB_IDENTITY_TOKEN_FILE")
    - ci/eksflow.sh plan ci/upgrade.conf

# This job has no AWS credentials. If it is killed, the upgrade continues, and a retry attaches to it.
# Make the TEMPORAL_* variables and EKSFLOW_ENCRYPTION_KEYS protected, so that no merge request can read them.
upgrade:
  rules:
    # Any other kind of pipeline counts every file as changed.
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      changes: [ci/upgrade.conf]
  environment: production
  resource_group: eksflow-upgrade
  timeout: 12h
  script:
    - ci/eksflow.sh run ci/upgrade.conf
  # Exit code 6 passes with a warning. 4 fails the job, since the upgrade is not finished.
  allow_failure:
    exit_codes: [6]
  artifacts:
    when: always
    paths: [report.html]
