name: specklestat
display_name: specklestat
contributions:
  commands:
    - id: specklestat.read
      title: Open an ultrasound scan
      python_name: specklestat.viewer.plugin:reader
    - id: specklestat.panel
      title: Speckle statistics
      python_name: specklestat.viewer.panel:Panel
  widgets:
    - command: specklestat.panel
      display_name: Speckle statistics
  readers:
    - command: specklestat.read
      accepts_directories: false
      filename_patterns:
        - "*.mat"
        - "*.npy"
        - "*.npz"
        - "*.mha"
        - "*.mhd"
        - "*.nrrd"
        - "*.nhdr"
        - "*.nii"
        - "*.nii.gz"
        - "*.rf"
        - "*.bpr"
        - "*.b8"
        - "*.crf"
        - "*.drf"
        - "*.mrf"
        - "*.daqrf"
        - "*.h5"
        - "*.hdf5"
        - "*.hdf"
        - "*.uff"
        - "*.nc"
        - "*.raw"
        - "*.lzo"
        - "*.tar"
        - "*.dcm"
        - "*.dicom"
        - "*.png"
        - "*.tif"
        - "*.tiff"
        - "*.jpg"
        - "*.jpeg"
        - "*.bmp"
        - "*.mp4"
        - "*.m4v"
        - "*.mov"
        - "*.avi"
        - "*.mpg"
        - "*.mpeg"
        - "*.wmv"
        - "*.mkv"
        - "*.frames"
        - "*.csv"
        - "*.tsv"
        - "*.txt"
