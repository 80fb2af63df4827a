name: napari-plaque
display_name: napari-plaque  # as the name, or the menu and open_widget each dock their own copy of a widget
categories: ["Measurement", "Segmentation"]
contributions:
  commands:
    - id: napari-plaque.read
      title: Open a slide, a scan or a finished run
      python_name: napari_plaque.reader:get_reader
    - id: napari-plaque.artery
      title: Draw an artery section
      python_name: napari_plaque.reader:sample_artery
    - id: napari-plaque.mask
      title: Find the tissue
      python_name: napari_plaque.histology.mask:MaskWidget
    - id: napari-plaque.texture
      title: Measure texture
      python_name: napari_plaque.histology.texture:TextureWidget
    - id: napari-plaque.clusters
      title: Cluster patches
      python_name: napari_plaque.histology.clusters:ClustersWidget
    - id: napari-plaque.save
      title: Save results
      python_name: napari_plaque.histology.save:SaveWidget
    - id: napari-plaque.names
      title: Name clusters
      python_name: napari_plaque.histology.names:NamesWidget
    - id: napari-plaque.batch
      title: Analyse many slides
      python_name: napari_plaque.histology.batch:BatchWidget
    - id: napari-plaque.join
      title: Set histology beside ultrasound
      python_name: napari_plaque.joining:JoinWidget
    - id: napari-plaque.carotid
      title: Draw a carotid scan
      python_name: napari_plaque.reader:sample_carotid
    - id: napari-plaque.sort
      title: Sort a scanner's export into a case table
      python_name: napari_plaque.ultrasound.sorting:SortWidget
    - id: napari-plaque.worklist
      title: Mark and measure plaques in ultrasound scans
      python_name: napari_plaque.ultrasound.worklist:WorklistWidget
    - id: napari-plaque.wall
      title: Find the artery and measure its wall
      python_name: napari_plaque.ultrasound.wall:WallWidget
    - id: napari-plaque.agreement
      title: Compare two readers
      python_name: napari_plaque.ultrasound.agreement:AgreementWidget
    - id: napari-plaque.train
      title: Train and compare ultrasound classifiers
      python_name: napari_plaque.classifiers.train:TrainWidget
    - id: napari-plaque.classify
      title: Classify a scan and show Grad-CAM
      python_name: napari_plaque.classifiers.classify:ClassifyWidget
  readers:
    - command: napari-plaque.read
      accepts_directories: true
      filename_patterns: [
        "*.svs", "*.ndpi", "*.scn", "*.mrxs", "*.bif", "*.vms", "*.vmu", "*.svslide", "*.czi", "*.avs",
        "*.tif", "*.tiff", "*.btf", "*.tf2", "*.tf8", "*.qptiff", "*.png", "*.jpg", "*.jpeg", "*.dcm", "*.zarr",
        "*.bmp", "*.dicom",
        # DICOM files with no extension, or named by their UID
        "*.*.*.*[0-9]", "*[!.][!.][!.][!.][!.][!.][!.][!.]", "[!.][!.][!.][!.][!.][!.][!.]", "[!.][!.][!.][!.][!.][!.]",
        "[!.][!.][!.][!.][!.]", "[!.][!.][!.][!.]", "[!.][!.][!.]", "[!.][!.]", "[!.]",
      ]
  sample_data:
    - command: napari-plaque.artery
      key: artery
      display_name: Artery section (drawn)
    - command: napari-plaque.carotid
      key: carotid
      display_name: Carotid ultrasound (drawn)
  widgets:
    - {command: napari-plaque.mask, display_name: 1 Mask, tabify: true}
    - {command: napari-plaque.texture, display_name: 2 Texture, tabify: true}
    - {command: napari-plaque.clusters, display_name: 3 Clusters, tabify: true}
    - {command: napari-plaque.save, display_name: 4 Save, tabify: true}
    - {command: napari-plaque.names, display_name: Name clusters, tabify: true}
    - {command: napari-plaque.batch, display_name: Batch, tabify: true}
    - {command: napari-plaque.join, display_name: Join modalities, tabify: true}
    - {command: napari-plaque.sort, display_name: Ultrasound sorting, tabify: true}
    - {command: napari-plaque.worklist, display_name: Ultrasound worklist, tabify: true}
    - {command: napari-plaque.wall, display_name: Ultrasound wall, tabify: true}
    - {command: napari-plaque.agreement, display_name: Ultrasound agreement, tabify: true}
    - {command: napari-plaque.train, display_name: Ultrasound training, tabify: true}
    - {command: napari-plaque.classify, display_name: Ultrasound classifier, tabify: true}
