// Remove this file once the folder has another source.
