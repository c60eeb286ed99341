apiVersion: v2
name: rocpmc
description: AMD GPU hardware counters for Prometheus, with a job for each pod
type: application
version: 0.3.0
appVersion: 0.3.0
