# A managed group. It keeps the update_config that it was created with.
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

import {
  to = aws_eks_node_group.this
  id = "${var.name}:${var.name}"
}

# The sandbox chose the subnets, so those here only satisfy the schema.
resource "aws_eks_node_group" "this" {
  cluster_name    = var.name
  node_group_name = var.name
  version         = var.minor
  node_role_arn   = "arn:aws:iam::123456789012:role/eks-node"
  subnet_ids      = ["subnet-a", "subnet-b"]
  scaling_config {
    min_size     = 1
    max_size     = var.size
    desired_size = var.size
  }
  lifecycle {
    prevent_destroy = true
    ignore_changes  = [subnet_ids]
  }
}
