name: "@fixy/fixy"
type: plugin
version: 0.3.0
description: Finds mistakes in 3D box labels on lidar sequences
fiftyone:
  version: ">=1.20.0,<1.23"
py_entry: fiftyone_fixy/plugin.py
js_bundle: fiftyone_fixy/app/review/panel/index.js
operators:
  - compute_fixy
  - tag_for_relabeling
  - delete_results
  - prepare_app
  - review_request
  - open_review_workspace
  - export_confirmed
  - apply_proposals
  - import_labels
  - load_redelivery
  - mend_labels
  - export_labels
  - run_assertions
  - correct_predictions
  - select_for_labeling
panels:
  - review
