# A self-managed group with the settings that terraform-aws-eks gives one: the
# recommended image, the template's default version, and an instance refresh
# that sets only its minimum healthy percentage.
terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}

provider "aws" {
  skip_metadata_api_check = true
}

variable "name" { type = string }
variable "size" { type = number }
variable "minor" { type = string }
variable "warmup" { type = number }
variable "min_healthy" { type = number }

data "aws_ssm_parameter" "image" {
  name = "/aws/service/eks/optimized-ami/${var.minor}/amazon-linux-2023/x86_64/standard/recommended/image_id"
}

data "aws_autoscaling_group" "existing" {
  name = var.name
}

import {
  to = aws_launch_template.this
  id = data.aws_autoscaling_group.existing.launch_template[0].id
}

resource "aws_launch_template" "this" {
  image_id               = nonsensitive(data.aws_ssm_parameter.image.value)
  instance_type          = "m5.large"
  update_default_version = true
  lifecycle {
    prevent_destroy = true
    ignore_changes  = [user_data]
  }
}

import {
  to = aws_autoscaling_group.this
  id = var.name
}

resource "aws_autoscaling_group" "this" {
  name     = var.name
  min_size = var.size
  max_size = var.size
  # The refresh takes its warm-up from this. It is the provider's default of 300 s, scaled.
  health_check_grace_period = var.warmup
  launch_template {
    id      = aws_launch_template.this.id
    version = aws_launch_template.this.default_version
  }
  instance_refresh {
    strategy = "Rolling"
    preferences {
      min_healthy_percentage = var.min_healthy
    }
  }
  lifecycle {
    prevent_destroy = true
    ignore_changes  = [tag]
  }
}
